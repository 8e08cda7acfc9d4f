#include "kernels/matmul_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <map>

#include "contract/cover.h"
#include "halide/kernel_builder.h"
#include "kernels/block_kernels.h"
#include "kernels/stage_kernels.h"
#include "scheduling/tile_passes.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;
using detail::TileAddresses;
using detail::TileArguments;
using Halide::Expr;

/// Two bf16 of adjacent k are one word, and a shift or a mask makes either of them an f32.
MatmulAlgorithm::Input bf16_pairs(const Halide::ImageParam& words, const FactorStrides& strides, int panel) {
  return [=](const Expr& k, const Expr& tile, const Expr& n) {
    const Expr column = panel == 0 ? n : n % panel + n / panel * (strides.rhs_panel / 2);
    const Expr word = words(column + tile * (strides.rhs_step / 2));
    return Halide::reinterpret<float>(Halide::select(k == 0, word << 16, word & Expr(0xffff0000U)));
  };
}

/// Halide finds its bf16 dot product only behind its own cast.
MatmulAlgorithm::Input elements_of(const Halide::ImageParam& image, const TileShape& shape, int panel = 0) {
  const Halide::Type type = (shape.kind == KernelKind::dot || shape.dot_group > 1) && image.type().is_bfloat()
                                ? Halide::Float(32)
                                : image.type();
  return [=](const Expr& k, const Expr& tile, const Expr& index) {
    return Halide::cast(type,
                        panel == 0 ? image(k, tile, index) : image(k, tile, index % panel, index / panel));
  };
}

Expr given(std::size_t offset) { return load_field(Halide::Int(32), kKernelArguments, offset); }

Expr turn() {
  return Halide::cast<std::uint64_t>(Halide::cast<std::uint32_t>(variable(Halide::Int(32), "turn")));
}

/// The field at that offset, as it is in this turn. field(type, offset) is how the call gave it.
Expr in_this_turn(const LoweredKernel::FieldValues& field, Halide::Type type, std::size_t offset) {
  const bool is_prefetch = offset == offsetof(TileArguments, prefetch);
  if (!is_prefetch && offset - offsetof(TileArguments, at) >= sizeof(TileAddresses))
    return field(type, offset);
  const std::size_t advance = is_prefetch
                                  ? offsetof(TileArguments, prefetch_advance)
                                  : offset - offsetof(TileArguments, at) + offsetof(TileArguments, advance);
  return field(type, offset) + turn() * field(type, advance);
}

/// `repeats` tiles, from the kernel for one.
///
/// Each turn reads the arguments anew, from an address that LLVM cannot tell is the same. Otherwise it works
/// out every row's offset before the loop and keeps them on the stack, which makes the code half as large
/// again, and slower.
Statement repeated(const LoweredKernel& tile, const AdjustField& adjust = {}) {
  using Halide::cast;
  const Expr zero = cast<std::uint64_t>(cast<std::uint32_t>(given(offsetof(TileArguments, steps))) >> 31);
  const Expr same =
      Halide::reinterpret<std::uint64_t>(variable(Halide::Handle(), kKernelArguments)) + (turn() & zero);
  const auto load = [](Halide::Type type, std::size_t offset) { return load_field(type, "again", offset); };
  const auto again = [&](Halide::Type type, std::size_t offset) {
    return adjust ? adjust(load, variable(Halide::Int(32), "turn"), type, offset) : load(type, offset);
  };
  const Statement body =
      tile.inlined([&](Halide::Type type, std::size_t offset) { return in_this_turn(again, type, offset); });
  return Statement::loop("turn", given(offsetof(TileArguments, repeats)),
                         Statement::let("again", Halide::reinterpret(Halide::Handle(), same), body));
}

/// The same for a kernel with so few rows and operands that their addresses can stay in registers.
Statement repeated_in_registers(const LoweredKernel& tile) {
  std::map<std::size_t, Halide::Type> fields;
  const auto name = [](std::size_t offset) { return fmt::format("field_{}", offset); };
  const auto once = [&](Halide::Type type, std::size_t offset) {
    fields.emplace(offset, type);
    return variable(type, name(offset));
  };
  Statement loop = Statement::loop(
      "turn", given(offsetof(TileArguments, repeats)),
      tile.inlined([&](Halide::Type type, std::size_t offset) { return in_this_turn(once, type, offset); }));
  for (const auto& [offset, type] : fields)
    loop = Statement::let(name(offset), load_field(type, kKernelArguments, offset), loop);
  return loop;
}

/// With `is_fresh`, the sums start from zero, and there is no addend.
LoweredKernel lower_one_tile(const std::string& symbol, const Machine& machine, const MatmulTypes& types,
                             const TileShape& shape, bool is_fresh = false) {
  KernelBuilder builder;
#define TILEWRIGHT_FIELD(name) const Expr name = builder.integer(#name, offsetof(TileArguments, name))
  TILEWRIGHT_FIELD(prefetch_step);
  TILEWRIGHT_FIELD(burst_prefetch_step);
  TILEWRIGHT_FIELD(steps);
  TILEWRIGHT_FIELD(last_depth);
  TILEWRIGHT_FIELD(columns);
  TILEWRIGHT_FIELD(lhs_row);
  TILEWRIGHT_FIELD(lhs_step);
  TILEWRIGHT_FIELD(lhs_inner);
  TILEWRIGHT_FIELD(rhs_step);
  TILEWRIGHT_FIELD(rhs_inner);
  TILEWRIGHT_FIELD(rhs_panel);
  TILEWRIGHT_FIELD(start_row);
  TILEWRIGHT_FIELD(sums_row);
  TILEWRIGHT_FIELD(copy_step);
  TILEWRIGHT_FIELD(addend_row);
#undef TILEWRIGHT_FIELD
  const auto address = [&](const std::string& name, std::size_t offset) {
    return builder.scalar(name, Halide::UInt(64), offset);
  };
  const Expr copy = address("copy_address", offsetof(TileArguments, copy));
  const Expr prefetch = address("prefetch", offsetof(TileArguments, prefetch));
  const auto at = [](std::size_t member) { return offsetof(TileArguments, at) + member; };

  const TileFactors factors =
      tile_factors(builder, types, shape, {lhs_inner, lhs_step, lhs_row, rhs_step, rhs_inner, rhs_panel},
                   at(offsetof(TileAddresses, lhs)), at(offsetof(TileAddresses, rhs)));
  const Halide::Type sum = halide_type(types.sum);
  const Halide::ImageParam start =
      builder.input("start", sum, at(offsetof(TileAddresses, start)), {{1}, {start_row}});

  std::optional<MatmulAlgorithm::Addend> addend;
  if (sum.is_float() && !is_fresh) {
    const std::size_t offset = at(offsetof(TileAddresses, addend));
    const Halide::ImageParam image = builder.input("addend", sum, offset, {{1}, {addend_row}});
    addend = {[=](const Expr& n, const Expr& m) { return image(n, m); },
              address("addend_address", offset) != 0};
  }

  const Expr last_lanes = 1 + (columns - 1) % shape.lanes;
  const Expr width = shape.masked ? shape.columns - shape.lanes + last_lanes : Expr(shape.columns);
  const auto first_sum = [&](const Expr& n, const Expr& m) {
    const Expr value = is_fresh ? Halide::cast(sum, 0) : start(n, m);
    return shape.masked ? with_quiet_padding(value, n, width) : value;
  };
  MatmulAlgorithm matmul(sum, factors.lhs, factors.rhs, first_sum, shape.tile_k, steps, addend);
  builder.output(matmul.out, at(offsetof(TileAddresses, sums)), {{1, width}, {sums_row, shape.rows}});
  schedule_tile(matmul, shape);
  LoweredKernel kernel = builder.lower(symbol, machine);
  run_tile_passes(kernel, matmul, shape, machine,
                  {.lhs = factors.lhs_buffer,
                   .rhs = factors.rhs_buffer,
                   .lhs_step = lhs_step,
                   .lhs_row = lhs_row,
                   .last_lanes = is_fresh ? last_lanes : Expr(),
                   .last_depth = last_depth,
                   .prefetch = prefetch,
                   .prefetch_step = prefetch_step,
                   .burst_prefetch_step = burst_prefetch_step,
                   .rhs_step = rhs_step,
                   .copy = copy,
                   .copy_step = copy_step});
  return kernel;
}

LoweredKernel lower_tile(const std::string& symbol, const Machine& machine, const MatmulTypes& types,
                         const TileShape& shape) {
  LoweredKernel tile = lower_one_tile(symbol, machine, types, shape);
  if (!shape.repeats) return tile;
  if (!shape.is_shallow) return repeating(tile);
  const Statement fresh = repeated_in_registers(lower_one_tile(symbol, machine, types, shape, true));
  return {symbol,
          {kKernelArguments},
          Statement::when(given(offsetof(TileArguments, is_fresh)) != 0, fresh, repeated(tile))};
}

}  // namespace

LoweredKernel repeating(const LoweredKernel& tile, const AdjustField& adjust) {
  return {tile.symbol(), {kKernelArguments}, repeated(tile, adjust)};
}
std::string tile_name(const Machine& machine, const MatmulTypes& types, const TileShape& shape) {
  constexpr const char* kKinds[] = {"rows", "interleaved", "dot", "along_k"};
  return fmt::format(
      "matmul_{}x{}_{}_{}x{}x{}_{}_v{}{}{}_u{}{}{}_{}", name_of(types.lhs), name_of(types.rhs),
      name_of(types.sum), shape.rows, shape.columns, shape.tile_k,
      shape.adds_pairs ? "pairs" : kKinds[static_cast<int>(shape.kind)], shape.lanes,
      shape.masked || shape.masks_depth ? "_masked"
      : shape.copies_rhs                ? "_copying"
      : shape.has_adjacent_rows         ? "_adjacent_column"
      : shape.is_column                 ? "_column"
      : shape.panel != 0                ? fmt::format("_panels{}", shape.panel)
                                        : "",
      shape.is_shallow ? "_shallow"
      : shape.repeats  ? "_repeating"
                       : "",
      shape.unroll, shape.burst > 1 ? fmt::format("b{}", shape.burst) : "",
      shape.prefetch_lines > 0 ? fmt::format("_p{}l{}", shape.prefetch_lines, shape.prefetch_cache) : "",
      machine.isa_name());
}

KernelRecipe tile_recipe(const Machine& machine, const MatmulTypes& types, const TileShape& shape) {
  TileShape repeats = shape;
  repeats.repeats = true;
  TileShape shallow = repeats;
  shallow.is_shallow = true;
  return {tile_name(machine, types, shape),
          machine,
          [=](const std::string& symbol) { return lower_tile(symbol, machine, types, shape); },
          {tile_name(machine, types, repeats), tile_name(machine, types, shallow)}};
}

TileShape tile_shape(const MatmulSchedule& schedule, int r, int c) {
  const detail::MatmulRule& rule = schedule.rule;
  const bool masked = rule.least_columns[c] != rule.columns[c];
  const bool repeats = detail::kernel_repeats(r, c);
  // Corners and edges are too rare to be worth a kernel for each way of prefetching.
  const bool prefetches = repeats && (c == 0 || rule.prefetch_lines == 1);
  return {.kind = rule.kind,
          .rows = rule.rows[r],
          .columns = rule.columns[c],
          .tile_k = static_cast<int>(rule.tile[detail::kK]),
          .lanes = schedule.lanes,
          .dot_group = schedule.dot_group,
          .adds_pairs = schedule.types.has_small_rhs && rule.kernel_lhs == ElementType::u8 &&
                        rule.kind == KernelKind::dot && rule.tile[detail::kK] == 4 &&
                        schedule.machine.has(detail::kBytePairProduct),
          .masked = masked,
          .masks_depth = rule.masks_depth,
          .panel = rule.columns[c] > rule.panel ? rule.panel : 0,
          .repeats = repeats,
          .is_shallow = repeats && schedule.keys.shallow.value_or(false),
          // Kernels for narrow edges are too rare to be worth the size of unrolling, or of one for each rule.
          .unroll = c == 0 ? schedule.unroll : 1,
          .burst = r == 0 && c == 0 ? rule.burst : 1,
          .prefetch_lines = prefetches ? rule.prefetch_lines : 0,
          .prefetch_cache = schedule.prefetch_cache};
}

TileFactors tile_factors(KernelBuilder& builder, const MatmulTypes& types, const TileShape& shape,
                         const FactorStrides& strides, std::size_t lhs_offset, std::size_t rhs_offset) {
  const auto& [lhs_inner, lhs_step, lhs_row, rhs_step, rhs_inner, rhs_panel] = strides;
  const bool adjacent_lhs =
      shape.kind == KernelKind::dot || shape.kind == KernelKind::along_k || shape.is_column;
  const Halide::ImageParam lhs =
      builder.input("lhs", halide_type(types.lhs), lhs_offset,
                    {{adjacent_lhs ? 1 : lhs_inner}, {lhs_step}, {shape.has_adjacent_rows ? 1 : lhs_row}});
  if (shape.kind == KernelKind::interleaved && types.rhs == ElementType::bf16 && shape.tile_k == 2) {
    const Halide::ImageParam words = builder.input("rhs", Halide::UInt(32), rhs_offset, {{1}});
    return {elements_of(lhs, shape), bf16_pairs(words, strides, shape.panel), lhs, words};
  }
  const Expr rhs_k = shape.kind == KernelKind::rows ? rhs_inner : 1;
  const Expr rhs_n = shape.kind == KernelKind::rows      ? 1
                     : shape.kind == KernelKind::along_k ? rhs_inner
                                                         : shape.tile_k;
  std::vector<BufferDim> dims = {{rhs_k}, {rhs_step}, {rhs_n}};
  if (shape.panel != 0) dims.push_back({rhs_panel});
  const Halide::ImageParam rhs = builder.input("rhs", halide_type(types.rhs), rhs_offset, dims);
  return {elements_of(lhs, shape), elements_of(rhs, shape, shape.panel), lhs, rhs};
}

std::vector<KernelRecipe> rule_kernels(const MatmulSchedule& schedule) {
  if (schedule.types.blocks) return block_rule_kernels(schedule);
  const detail::MatmulRule& rule = schedule.rule;
  const MatmulTypes types = {rule.kernel_lhs, schedule.types.rhs, rule.sum};
  // Only dot products gain from an extension, and other kernels are shared with the machine below it.
  const Machine machine = rule.kind == KernelKind::dot || rule.kind == KernelKind::along_k
                              ? schedule.machine
                              : root_machine(schedule.machine);
  const auto recipe = [&](const TileShape& shape) { return tile_recipe(machine, types, shape); };
  std::vector<KernelRecipe> kernels;
  for (int r = 0; r < rule.row_sizes; ++r) {
    for (int c = 0; c < rule.column_sizes; ++c) kernels.push_back(recipe(tile_shape(schedule, r, c)));
  }
  for (const KernelRecipe& helper : helper_kernels(schedule)) kernels.push_back(helper);
  if (rule.fuses_copy) {
    TileShape shape = tile_shape(schedule, 0, 0);
    shape.copies_rhs = true;
    shape.repeats = shape.is_shallow = false;
    shape.unroll = shape.burst = 1;
    kernels[rule.helper(detail::kCopyRhs)] = recipe(shape);
  }
  if (rule.column_rows != 0) {
    kernels[rule.helper(detail::kOneColumn)] = recipe({.kind = rule.kind,
                                                       .rows = rule.column_rows,
                                                       .tile_k = static_cast<int>(rule.tile[detail::kK]),
                                                       .lanes = schedule.lanes,
                                                       .is_column = true,
                                                       .has_adjacent_rows = detail::needs_adjacent_rows(rule),
                                                       .repeats = true,
                                                       .prefetch_lines = rule.prefetch_lines,
                                                       .prefetch_cache = schedule.prefetch_cache});
  }
  return kernels;
}

}  // namespace tilewright::gen
