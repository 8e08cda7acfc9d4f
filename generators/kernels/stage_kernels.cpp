#include "kernels/stage_kernels.h"

#include <fmt/format.h>

#include <bit>
#include <cstddef>
#include <limits>

#include "algorithms/activations.h"
#include "algorithms/stages.h"
#include "contract/matmul_arguments.h"
#include "contract/matmul_table.h"
#include "halide/kernel_builder.h"
#include "kernels/block_kernels.h"

namespace tilewright::gen {
namespace {

using detail::StageArguments;
using Halide::Expr;
using Halide::Func;
using enum ElementType;

/// A stage under construction. Operands and numbers are named by their place in StageArguments.
class StageBuilder : public KernelBuilder {
 public:
  struct Operand {
    const char* name;
    std::size_t offset;
  };

  explicit StageBuilder(const Machine& machine) : machine_(machine) {}

  /// The element at (n, m), of an operand whose columns are adjacent.
  Expr adjacent(Operand operand, ElementType type) { return buffer(operand, type, 1)(n, m); }

  /// The value for column n, of one line whose values are adjacent or all in one place.
  Expr of_column(Operand operand, ElementType type) {
    column_stride_ = column_of(operand);
    return input(operand.name, halide_type(type), operand.offset, {{column_stride_}})(n);
  }

  Expr of_row(Operand operand, ElementType type) {
    return input(operand.name, halide_type(type), operand.offset, {{row_of(operand)}})(m);
  }

  Halide::ImageParam buffer(Operand operand, ElementType type, const Expr& column) {
    return input(operand.name, halide_type(type), operand.offset, {{column}, {row_of(operand)}});
  }

  Expr real(Operand field, ElementType type) {
    return Halide::cast(halide_type(type), scalar(field.name, Halide::Float(64), field.offset));
  }
  /// Whether `least` or `most` can change a number.
  Expr is_bounded() {
    const auto differs = [&](const char* name, std::size_t offset, double bound) {
      return scalar(name, Halide::UInt(64), offset) != Expr(std::bit_cast<std::uint64_t>(bound));
    };
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return differs("least_bits", offsetof(StageArguments, least), -kInfinity) ||
           differs("most_bits", offsetof(StageArguments, most), kInfinity);
  }
  Expr whole(Operand field) { return integer(field.name, field.offset); }
  Expr row_of(Operand operand) { return stride(operand, "_row", offsetof(StageArguments::Rows, row)); }
  Expr column_of(Operand operand) {
    return stride(operand, "_column", offsetof(StageArguments::Rows, column));
  }

  /// `value` at (n, m) of `to`, not yet scheduled.
  Func define(const Expr& value);
  /// Stores it a vector at a time.
  Func store(const Expr& value, ElementType widest);
  /// The same for a long chain of operations, which needs several vectors in flight to fill the pipelines.
  void store_interleaved(const Expr& value, ElementType widest);

  void store_rows(const Func& func, Operand operand) {
    output(func, operand.offset, {{row_of(operand), rows}});
  }

  const Halide::Var n{"n"};
  const Halide::Var m{"m"};
  const Expr rows = integer("rows", offsetof(StageArguments, rows));
  const Expr columns = integer("columns", offsetof(StageArguments, columns));
  int lanes(ElementType type) const { return machine_.lanes(size_of(type)); }
  /// The elements in as many vectors as are worth having in flight.
  int wide_lanes(ElementType type) const {
    return lanes(type) == 1 ? 1 : lanes(type) * machine_.vector_registers / 8;
  }
  const Expr& column_stride() const { return column_stride_; }

 private:
  /// One loop, which asks of each vector whether it is whole. The rows of a tile are so short that a loop of
  /// its own for the tail would cost more to set up than it saves, and double the code.
  void vectorize_with_tail(Func& to, ElementType widest) const {
    to.vectorize(n, lanes(widest), Halide::TailStrategy::Predicate).never_partition({n});
  }

  Expr stride(Operand operand, const char* suffix, std::size_t offset) {
    Expr& known = strides_[operand.offset + offset];
    if (!known.defined()) known = integer(operand.name + std::string(suffix), operand.offset + offset);
    return known;
  }

  Machine machine_;
  std::map<std::size_t, Expr> strides_;
  Expr column_stride_;
};

#define TILEWRIGHT_AT(field) \
  StageBuilder::Operand { #field, offsetof(StageArguments, field) }

Func StageBuilder::define(const Expr& value) {
  Func to("to");
  to(n, m) = value;
  output(to, offsetof(StageArguments, to), {{1, columns}, {row_of(TILEWRIGHT_AT(to)), rows}});
  return to;
}

Func StageBuilder::store(const Expr& value, ElementType widest) {
  Func to = define(value);
  if (lanes(widest) > 1) vectorize_with_tail(to, widest);
  return to;
}

void StageBuilder::store_interleaved(const Expr& value, ElementType widest) {
  Func to = define(value);
  if (lanes(widest) == 1) return;
  const int width = wide_lanes(widest);
  to.specialize(columns % width == 0).vectorize(n, width, Halide::TailStrategy::RoundUp);
  vectorize_with_tail(to, widest);
}

/// With the rows innermost, what depends on the column alone is computed once. Several vectors at a time then
/// fill whole cache lines.
void specialize_column_line(StageBuilder& stage, Func& to, const std::vector<Expr>& cases) {
  const int lanes = stage.lanes(f32);
  const int wide = stage.wide_lanes(f32);
  const auto vectorize = [&](Halide::Stage loops, int width, Halide::TailStrategy tail) {
    if (width > 1) loops.vectorize(stage.n, width, tail);
    loops.reorder(stage.m, stage.n);
  };
  for (const int stride : {1, 0}) {
    Halide::Stage of_stride = to.specialize(stage.column_stride() == stride);
    Halide::Stage whole = of_stride.specialize(stage.columns % wide == 0);
    vectorize(whole, wide, Halide::TailStrategy::RoundUp);
    for (const Expr& condition : cases) whole.specialize(condition);
    vectorize(of_stride, lanes, Halide::TailStrategy::Predicate);
  }
}

using Define = std::function<void(StageBuilder&)>;

KernelRecipe recipe(const Machine& extended, const std::string& name, const Define& define) {
  const Machine machine = root_machine(extended);
  return {fmt::format("{}_{}", name, machine.isa_name()), machine, [=](const std::string& symbol) {
            StageBuilder stage(machine);
            define(stage);
            return stage.lower(symbol, machine);
          }};
}

Expr clamped(StageBuilder& stage, const Expr& x, ElementType type) {
  return clamp_number(x, stage.real(TILEWRIGHT_AT(least), type), stage.real(TILEWRIGHT_AT(most), type));
}

/// to = clamp(activation(scale * from + other_scale * other))
Define float_stage(ElementType sum, ElementType other, ElementType to,
                   Expr (*activation)(const Expr&) = nullptr) {
  return [=](StageBuilder& stage) {
    Expr x = scale_add(stage.adjacent(TILEWRIGHT_AT(from), sum), stage.real(TILEWRIGHT_AT(scale), sum),
                       stage.adjacent(TILEWRIGHT_AT(other), other),
                       stage.real(TILEWRIGHT_AT(other_scale), sum), stage.whole(TILEWRIGHT_AT(factor)));
    if (activation == nullptr && to == sum) {
      // Comparing a NaN raises the invalid flag, so a call that has no bounds must compare nothing.
      const Expr is_bounded = stage.is_bounded();
      stage.store(choose(is_bounded, clamped(stage, x, sum), x), sum).specialize(is_bounded);
      return;
    }
    x = clamped(stage, activation != nullptr ? activation(x) : x, sum);
    if (to != sum) x = narrow(halide_type(to), x);
    if (sum == f32) return stage.store_interleaved(x, sum);
    stage.store(x, sum);
  };
}

/// to = clamp(from * other), where `to` and `other` have the same type.
Define gate_stage(ElementType sum, ElementType type) {
  return [=](StageBuilder& stage) {
    const Expr gate = widen(halide_type(sum), stage.adjacent(TILEWRIGHT_AT(other), type));
    const Expr x = clamped(stage, times(stage.adjacent(TILEWRIGHT_AT(from), sum), gate), sum);
    stage.store(type == sum ? x : narrow(halide_type(type), x), sum);
  };
}

Expr to_byte(StageBuilder& stage, const Expr& x) {
  return Halide::cast<std::uint8_t>(
      quantize(x, stage.whole(TILEWRIGHT_AT(offset)), stage.whole(TILEWRIGHT_AT(lowest)),
               stage.real(TILEWRIGHT_AT(least), f32), stage.real(TILEWRIGHT_AT(most), f32)));
}

/// to = clamp(dequantize(...)), which is then quantized with the zero point `offset` if `to` has 8 bits.
Define dequantize_stage(ElementType to_type) {
  return [=](StageBuilder& stage) {
    const Expr scale = stage.real(TILEWRIGHT_AT(scale), f32);
    const Expr addend =
        stage.input("addend", Halide::Float(32), offsetof(StageArguments, addend), {{1}})(stage.n);
    const Expr x = dequantize(
        stage.adjacent(TILEWRIGHT_AT(from), i32), stage.of_row(TILEWRIGHT_AT(row_scale), f32),
        stage.of_column(TILEWRIGHT_AT(other), f32), addend, stage.whole(TILEWRIGHT_AT(factor)), scale);
    Func to = stage.define(to_type == f32 ? clamped(stage, x, f32) : to_byte(stage, x));
    specialize_column_line(stage, to,
                           {stage.row_of(TILEWRIGHT_AT(row_scale)) == 0, bits_of(scale) == bits_of(1.0F)});
  };
}

void quantize_stage(StageBuilder& stage) {
  stage.store(
      to_byte(stage, over(stage.adjacent(TILEWRIGHT_AT(from), f32), stage.real(TILEWRIGHT_AT(scale), f32))),
      f32);
}

Define convert_lhs(ElementType from, ElementType to, bool quantizes) {
  return [=](StageBuilder& stage) {
    Expr x = stage.adjacent(TILEWRIGHT_AT(from), from);
    if (quantizes) {
      x = quantize(over(x, stage.of_row(TILEWRIGHT_AT(row_scale), f32)),
                   stage.of_row(TILEWRIGHT_AT(row_zero), i32), stage.whole(TILEWRIGHT_AT(lowest)));
    }
    x = widen(halide_type(to), x);
    if (size_of(to) == 1)
      x = Halide::cast(x.type(), bits_of(x) + Halide::cast<std::uint8_t>(stage.whole(TILEWRIGHT_AT(offset))));
    stage.store(x, size_of(from) > size_of(to) ? from : to);
  };
}

/// Widens each row's range, which row_zero and row_scale hold, to take in the numbers of `from`.
void find_ranges(StageBuilder& stage) {
  const Expr stride = stage.column_of(TILEWRIGHT_AT(from));
  const Halide::ImageParam from = stage.buffer(TILEWRIGHT_AT(from), f32, stride);
  const Halide::RDom k(0, stage.columns, "k");
  const Expr x = choose(is_number(from(k, stage.m)), from(k, stage.m), 0.0F);
  Func least("least");
  Func most("most");
  least(stage.m) = stage.of_row(TILEWRIGHT_AT(row_zero), f32);
  least(stage.m) = Halide::min(least(stage.m), x);
  most(stage.m) = stage.of_row(TILEWRIGHT_AT(row_scale), f32);
  most(stage.m) = Halide::max(most(stage.m), x);
  stage.store_rows(least, TILEWRIGHT_AT(row_zero));
  stage.store_rows(most, TILEWRIGHT_AT(row_scale));
  if (stage.lanes(f32) == 1) return;
  for (Func* end : {&least, &most})
    end->update()
        .specialize(stride == 1)
        .atomic()
        .vectorize(k, 4 * stage.lanes(f32), Halide::TailStrategy::GuardWithIf);
}

/// Replaces those ranges by scales and zero points.
void find_scales(StageBuilder& stage) {
  const Expr least = stage.of_row(TILEWRIGHT_AT(row_zero), f32);
  Func scale("found_scale");
  Func zero("found_zero");
  scale(stage.m) = scale_of_range(least, stage.of_row(TILEWRIGHT_AT(row_scale), f32));
  zero(stage.m) = zero_of_range(least, scale(stage.m), stage.whole(TILEWRIGHT_AT(lowest)));
  stage.store_rows(scale.compute_root(), TILEWRIGHT_AT(row_scale));
  stage.store_rows(zero, TILEWRIGHT_AT(row_zero));
}

void add_products_stage(StageBuilder& stage) {
  Func to = stage.define(
      add_products(stage.adjacent(TILEWRIGHT_AT(from), i32), stage.whole(TILEWRIGHT_AT(factor)),
                   stage.of_row(TILEWRIGHT_AT(row_zero), i32), stage.whole(TILEWRIGHT_AT(offset)),
                   stage.of_column(TILEWRIGHT_AT(other), i32)));
  specialize_column_line(stage, to, {stage.row_of(TILEWRIGHT_AT(row_zero)) == 0});
}

#undef TILEWRIGHT_AT

}  // namespace

KernelRecipe widening_kernel(const Machine& machine, ElementType from) {
  return recipe(machine, fmt::format("convert_{}_f32", name_of(from)), convert_lhs(from, f32, false));
}

std::vector<KernelRecipe> helper_kernels(const MatmulSchedule& schedule) {
  const auto& [lhs, rhs, sum, has_small_rhs, blocks] = schedule.types;
  const ElementType as = schedule.rule.kernel_lhs;
  const bool quantized = sum == i32 && rhs == i8;
  const bool quantizes = quantized && lhs == f32;
  std::vector<KernelRecipe> kernels(detail::kHelperCount);
  const auto add = [&](detail::Helper helper, const std::string& name, const Define& define) {
    kernels[helper] = recipe(schedule.machine, name, define);
  };
  if (as != lhs)
    add(detail::kConvertLhs, fmt::format("convert_{}_{}", name_of(lhs), name_of(as)),
        convert_lhs(lhs, as, quantizes));
  if (quantizes) add(detail::kFindRanges, "find_ranges", find_ranges);
  if (quantizes) add(detail::kFindScales, "find_scales", find_scales);
  if (quantized) add(detail::kAddProducts, "add_products", add_products_stage);
  return kernels;
}

std::vector<KernelRecipe> float_stages(const Machine& machine, ElementType real,
                                       const std::vector<ElementType>& narrow, std::string_view suffix) {
  std::vector<KernelRecipe> kernels(detail::kStageCount);
  const auto add = [&](detail::Stage stage, const std::string& name, const Define& define) {
    kernels[stage] = recipe(machine, fmt::format("{}_{}", name, suffix), define);
  };
  add(detail::kScaleAdd, "scale_add", float_stage(real, real, real));
  add(detail::kGeluErf, "gelu_erf", float_stage(real, real, real, gelu_erf));
  add(detail::kGeluTanh, "gelu_tanh", float_stage(real, real, real, gelu_tanh));
  add(detail::kSilu, "silu", float_stage(real, real, real, silu));
  add(detail::kGate, "gate", gate_stage(real, real));
  for (const ElementType type : narrow) {
    const std::string name = name_of(type);
    add(detail::stage_for(type, detail::kAddF16), "add_" + name, float_stage(real, type, real));
    add(detail::stage_for(type, detail::kGateF16), "gate_" + name, gate_stage(real, type));
    add(detail::stage_for(type, detail::kStoreF16), "store_" + name, float_stage(real, real, type));
  }
  return kernels;
}

std::vector<KernelRecipe> epilogue_kernels(const Machine& machine, const MatmulTypes& types) {
  if (types.blocks) return float_stages(machine, f32, {f16, bf16}, kSharedByFormats);
  std::vector<ElementType> narrow;
  if (detail::is_narrow_float(types.rhs)) narrow.push_back(types.rhs);
  std::vector<KernelRecipe> kernels =
      float_stages(machine, types.sum == f64 ? f64 : f32, narrow, name_of(types.rhs));
  if (!detail::is_quantized(types.rhs)) return kernels;
  const auto add = [&](detail::Stage stage, const char* name, const Define& define) {
    kernels[stage] = recipe(machine, fmt::format("{}_{}", name, name_of(types.rhs)), define);
  };
  add(detail::kDequantize, "dequantize", dequantize_stage(f32));
  add(detail::kRequantize, "requantize", dequantize_stage(u8));
  add(detail::kQuantize, "quantize", quantize_stage);
  return kernels;
}

}  // namespace tilewright::gen
