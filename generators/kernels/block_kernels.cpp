#include "kernels/block_kernels.h"

#include <fmt/format.h>

#include <cstddef>
#include <map>
#include <memory>

#include "contract/matmul_arguments.h"
#include "halide/passes.h"
#include "kernels/row_streams.h"
#include "kernels/stage_kernels.h"
#include "scheduling/block_schedule.h"

namespace tilewright::gen {
namespace {

using detail::BlockCoding;
using detail::ExpandArguments;
using detail::kPanelColumns;
using detail::StageArguments;
using detail::TileAddresses;
using detail::TileArguments;
using Halide::Expr;
using Halide::Func;
using Halide::Var;

/// The memory whose address, a multiple of 4, is at `offset`. Halide wants a buffer for each type that it is
/// read as.
Memory memory_at(KernelBuilder& builder, const std::string& name, std::size_t offset) {
  auto buffers = std::make_shared<std::map<std::string, Halide::ImageParam>>();
  return [&builder, name, offset, buffers](Halide::Type type, const Expr& index) {
    const std::string typed = fmt::format("{}_{}_{}", name, static_cast<int>(type.code()), type.bits());
    if (!buffers->contains(typed)) buffers->emplace(typed, builder.input(typed, type, offset, {{1}}));
    buffers->at(typed).set_host_alignment(4);
    return buffers->at(typed)(index);
  };
}

/// The groups in a block. Where the format leaves them open, they follow from the block's bytes.
Expr groups_in_block(const BlockTypes& types, const Expr& block_bytes) {
  const BlockCoding& coding = types.coding;
  if (coding.is_expanded) return 1;
  if (const int block = detail::row_of(types.format).block; block != 0) return block / coding.group;
  return (block_bytes - static_cast<int>(coding.block_bytes(0))) /
         static_cast<int>(coding.block_bytes(1) - coding.block_bytes(0));
}

/// As in q4_k, or nbits4_g32_f16_zero. An expanded form has no type of scale.
std::string name_of(const BlockTypes& types) {
  const BlockCoding& coding = types.coding;
  std::string name = name_of(types.format);
  if (detail::row_of(types.format).block == 0) {
    name += fmt::format("_g{}", coding.group);
    if (!coding.is_expanded) name += fmt::format("_{}", name_of(coding.scale_type));
    if (coding.shift == detail::Shift::zero) name += "_zero";
  }
  return coding.is_expanded ? name + "_expanded" : name;
}

bool reads_streams(const BlockCoding& coding, const TileShape& shape) {
  return !coding.is_expanded && shape.rows == 1 && shape.columns > kPanelColumns && shape.repeats;
}

/// A kernel that reads the packed matrix fetches ahead in each of its panels, at most what a group takes.
void prefetch_panels(LoweredKernel& kernel, const BlockCoding& coding, const TileShape& shape,
                     const Expr& first, const Expr& group_bytes, const Expr& panel_bytes) {
  const int lines = static_cast<int>(detail::ceil_div(coding.group_bytes() + 1, detail::kCacheLine));
  for (int panel = 0; panel < shape.columns / kPanelColumns; ++panel) {
    insert_prefetch(kernel, kStepLoop,
                    {first + Halide::cast<std::uint64_t>(panel * panel_bytes), group_bytes, 1,
                     std::min(lines, shape.prefetch_lines), shape.prefetch_cache});
  }
}

/// What a tile kernel is made from, whatever its lhs.
struct TileParts {
  Memory lhs;
  Expr lhs_row;
  BlockWeights rhs;
  MatmulAlgorithm::Start start;
  Expr steps;
  /// Stores the scheduled sums, and lowers the kernel.
  std::function<LoweredKernel(const Func& sums)> lowered;
};

LoweredKernel float_tile(const TileParts& parts, const TileShape& shape) {
  const int group = parts.rhs.coding().group;
  const auto floats = [&](const Expr& k, const Expr& g, const Expr& m) {
    return parts.lhs(Halide::Float(32), g * group + k + m * parts.lhs_row);
  };
  MatmulAlgorithm matmul(Halide::Float(32), floats, values_of(parts.rhs), parts.start, group, parts.steps);
  schedule_decoding_tile(matmul, shape);
  return parts.lowered(matmul.out);
}

LoweredKernel quantized_tile(const TileParts& parts, TileShape shape, const Machine& machine) {
  const BlockCoding& coding = parts.rhs.coding();
  // Counted in words, a row's start is the same number for every type, and so takes one register.
  const auto row = [&](const Expr& m) -> Memory {
    return [&, m](Halide::Type type, const Expr& index) {
      return parts.lhs(type, m * (parts.lhs_row / 4) * (4 / type.bytes()) + index);
    };
  };
  const ByteSums way = byte_sums_for(machine);
  BlockMatmulAlgorithm matmul({coding, row}, parts.rhs, parts.start, parts.steps, way);
  shape.dot_group = way.run_of(coding);
  schedule_block_tile(matmul, shape, machine);
  LoweredKernel tile = parts.lowered(schedule_block_out(matmul, shape, machine));
  if (way.neighbours == 2) multiply_byte_pairs(tile);
  if (matmul.narrow) add_in_order(tile, matmul.narrow->sums);
  if (machine.has(detail::kMixedByteDotProduct) && coding.stored_bits() < 8) shift_bytes_in_pairs(tile);
  if (shape.dot_group == kSquareDepth && shape.lanes == machine.lanes(4))
    multiply_in_squares(tile, matmul.dot, shape.rows,
                        shape.rows == 1 ? row_pass_columns(shape) : shape.columns);
  return tile;
}

LoweredKernel lower_block_tile(const std::string& symbol, const Machine& machine, const BlockTypes& types,
                               ElementType lhs_type, const TileShape& shape) {
  KernelBuilder builder;
#define TILEWRIGHT_FIELD(name) const Expr name = builder.integer(#name, offsetof(TileArguments, name))
  TILEWRIGHT_FIELD(prefetch_step);
  TILEWRIGHT_FIELD(steps);
  TILEWRIGHT_FIELD(lhs_row);
  TILEWRIGHT_FIELD(rhs_step);
  TILEWRIGHT_FIELD(rhs_panel);
  TILEWRIGHT_FIELD(start_row);
  TILEWRIGHT_FIELD(sums_row);
#undef TILEWRIGHT_FIELD
  const auto at = [](std::size_t member) { return offsetof(TileArguments, at) + member; };
  const Expr prefetch = builder.scalar("prefetch", Halide::UInt(64), offsetof(TileArguments, prefetch));
  const BlockCoding& coding = types.coding;
  const Expr groups = groups_in_block(types, rhs_step);
  const BlockWeights rhs(coding, memory_at(builder, "rhs", at(offsetof(TileAddresses, rhs))), groups,
                         rhs_panel);
  const Memory lhs = memory_at(builder, "lhs", at(offsetof(TileAddresses, lhs)));
  const bool streams = reads_streams(coding, shape);
  const Expr start_panel = streams ? builder.integer("start_panel", kStartPanel) : kPanelColumns;
  const Halide::ImageParam start_buffer = builder.input(
      "start", Halide::Float(32), at(offsetof(TileAddresses, start)), {{1}, {start_panel}, {start_row}});
  const auto start = [&](const Expr& n, const Expr& m) {
    return start_buffer(n % kPanelColumns, n / kPanelColumns, m);
  };
  const auto lowered = [&](const Func& sums) {
    if (streams) {
      builder.output(
          by_panels(sums, shape), at(offsetof(TileAddresses, sums)),
          {{1, kPanelColumns}, {builder.integer("sums_panel", kSumsPanel), shape.columns / kPanelColumns}});
    } else {
      builder.output(sums, at(offsetof(TileAddresses, sums)), {{1, shape.columns}, {sums_row, shape.rows}});
    }
    return builder.lower(symbol, machine);
  };

  const TileParts parts = {lhs, lhs_row, rhs, start, steps, lowered};
  LoweredKernel kernel =
      lhs_type == ElementType::f32 ? float_tile(parts, shape) : quantized_tile(parts, shape, machine);
  if (shape.prefetch_lines > 0 && coding.is_expanded) {
    insert_prefetch(kernel, kStepLoop,
                    {prefetch, prefetch_step, 1, shape.prefetch_lines, shape.prefetch_cache});
  } else if (shape.prefetch_lines > 0) {
    const Expr group_bytes = rhs_step >> Halide::cast<unsigned>(Halide::count_trailing_zeros(groups));
    prefetch_panels(kernel, coding, shape, prefetch, group_bytes, rhs_panel);
  }
  if (streams) return in_streams(kernel, shape.columns / kPanelColumns);
  if (shape.repeats) kernel = repeating(kernel);
  // Narrow sums leave few registers free, and some kernels spill.
  if (shape.rows > 1 && byte_sums_for(machine).alternates()) align_spills(kernel, machine.vector_bytes);
  return kernel;
}

/// Stores each group of each panel as 32-bit words: the lines of its expanded form, or those of its floats.
LoweredKernel lower_expansion(const std::string& symbol, const Machine& machine, const BlockTypes& types,
                              bool to_floats, ByteSums way) {
  KernelBuilder builder;
#define TILEWRIGHT_FIELD(name) const Expr name = builder.integer(#name, offsetof(ExpandArguments, name))
  TILEWRIGHT_FIELD(first_group);
  TILEWRIGHT_FIELD(groups);
  TILEWRIGHT_FIELD(panels);
  TILEWRIGHT_FIELD(block_bytes);
  TILEWRIGHT_FIELD(from_panel);
  TILEWRIGHT_FIELD(to_panel);
#undef TILEWRIGHT_FIELD
  const BlockCoding& coding = types.coding;
  const Memory packed = memory_at(builder, "from", offsetof(ExpandArguments, from));
  const Var n("n"), line("line"), g("g"), panel("panel");
  const auto in_panel = [&](Halide::Type type, const Expr& index) {
    return packed(type, panel * (from_panel / type.bytes()) + index);
  };
  const BlockWeights weights(coding, in_panel, groups_in_block(types, block_bytes), 0);
  const Expr group = first_group + g;
  const BlockCoding wide = coding.expanded();
  const int fields = static_cast<int>(wide.codes_at(1) / detail::kCodeLineBytes);
  const int lines = to_floats ? coding.group : static_cast<int>(wide.block_bytes(1) / detail::kCodeLineBytes);

  Func to("to");
  if (to_floats) {
    to(n, line, g, panel) = values_of(weights)(line, group, n);
  } else {
    const Expr scale = bits_of(weights.scale(group, n));
    to(n, line, g, panel) =
        Halide::select(line == 0, scale, line < fields, fields > 1 ? bits_of(weights.shift(group, n)) : scale,
                       expanded_codes(weights, way, Halide::max(line - fields, 0), group, n));
  }
  builder.output(
      to, offsetof(ExpandArguments, to),
      {{1, kPanelColumns}, {kPanelColumns, lines}, {kPanelColumns * lines, groups}, {to_panel, panels}});
  schedule_expansion(to, machine.lanes(4) * (to_floats ? 1 : way.expanded_run / detail::kQuad), to_floats);
  return builder.lower(symbol, machine);
}

LoweredKernel lower_quantizing(const std::string& symbol, const Machine& machine, const BlockCoding& coding,
                               ByteSums way) {
  const int group = coding.group;
  KernelBuilder builder;
  const Expr groups = builder.integer("groups", offsetof(StageArguments, columns));
  const Halide::ImageParam from =
      builder.input("from", Halide::Float(32), offsetof(StageArguments, from), {{1}, {group}});
  QuantizeGroups quantize([&](const Expr& k, const Expr& g) { return from(k, g); }, coding, way);
  const int bytes = lhs_group_bytes(coding);
  const auto store_field = [&](const Func& field, std::size_t offset) {
    builder.output(field, offset, {{bytes / 4, groups}});
  };
  store_field(quantize.scale, offsetof(StageArguments, row_scale));
  builder.output(quantize.code, offsetof(StageArguments, to), {{1, group}, {bytes, groups}});
  store_field(quantize.start, offsetof(StageArguments, row_zero));
  if (coding.shift != detail::Shift::none) store_field(quantize.sum, offsetof(StageArguments, other));
  schedule_quantizing(quantize, group, machine.lanes(4));
  return builder.lower(symbol, machine);
}

KernelRecipe block_tile(const MatmulSchedule& schedule, const TileShape& shape) {
  const ElementType lhs = schedule.rule.kernel_lhs;
  const bool expands = schedule.rule.rhs.pack == detail::PackLevel::block;
  const Machine machine = lhs == ElementType::f32 ? root_machine(schedule.machine) : schedule.machine;
  if (lhs == ElementType::f32 && expands) {
    KernelRecipe ordinary = tile_recipe(machine, {lhs, lhs, lhs}, shape);
    return {fmt::format("{}_{}", kSharedByFormats, ordinary.name), machine, ordinary.lower};
  }
  BlockTypes types = schedule.types.blocks.value();
  if (expands) types.coding = types.coding.expanded();
  return {fmt::format("{}_{}", name_of(types),
                      tile_name(machine, {lhs, detail::kBlockBytes, ElementType::f32}, shape)),
          machine,
          [=](const std::string& symbol) { return lower_block_tile(symbol, machine, types, lhs, shape); }};
}

}  // namespace

std::vector<KernelRecipe> block_rule_kernels(const MatmulSchedule& schedule) {
  const detail::MatmulRule& rule = schedule.rule;
  std::vector<KernelRecipe> kernels;
  for (int r = 0; r < rule.row_sizes; ++r) {
    for (int c = 0; c < rule.column_sizes; ++c) {
      TileShape shape = tile_shape(schedule, r, c);
      shape.masked = false;
      kernels.push_back(block_tile(schedule, shape));
    }
  }
  kernels.resize(rule.helper(detail::kHelperCount));

  const Machine machine = root_machine(schedule.machine);
  const BlockTypes types = schedule.types.blocks.value();
  const bool is_floats = rule.kernel_lhs == ElementType::f32;
  const auto add = [&](detail::BlockHelper helper, const std::string& name, const auto& lower) {
    kernels[place_of(rule, helper)] = {fmt::format("{}_{}", name, machine.isa_name()), machine, lower};
  };
  for (const auto& [helper, type] :
       {std::pair{detail::kWidenF16, ElementType::f16}, {detail::kWidenBf16, ElementType::bf16}})
    add(helper, fmt::format("{}_widen_{}", kSharedByFormats, name_of(type)),
        widening_kernel(machine, type).lower);
  const ByteSums way = byte_sums_for(schedule.machine);
  if (!is_floats) {
    const BlockTypes wide = {types.format, types.coding.expanded()};
    add(detail::kQuantizeLhs, name_of(wide) + (way.alternates() ? "_quantize_alternating" : "_quantize"),
        [=](const std::string& symbol) { return lower_quantizing(symbol, machine, wide.coding, way); });
  }
  // Any rule for floats may be the one that unpacks the matrix.
  if (is_floats || rule.rhs.pack == detail::PackLevel::block) {
    add(detail::kExpandRhs,
        name_of(types) + (is_floats                           ? "_to_floats"
                          : way.expanded_run == detail::kQuad ? "_expand"
                                                              : "_expand_deep"),
        [=](const std::string& symbol) { return lower_expansion(symbol, machine, types, is_floats, way); });
  }
  return kernels;
}

}  // namespace tilewright::gen
