#include "rules/block_rules.h"

#include <fmt/format.h>

#include <algorithm>

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::kPanelColumns;
using detail::PackLevel;

/// A kernel is written out for each of its sums and each quad of a group, so this bounds its code.
constexpr std::int64_t kMostBlockKernelSums = 512;
constexpr std::int64_t kUsualRows = 4;

void refuse_other_keys(const MatmulKeys& keys) {
  const auto refuse = [&](bool is_wrong, std::string_view table, std::string_view what) {
    if (is_wrong) keys.fail(table, fmt::format("with block-quantized weights, {}", what));
  };
  const auto is_copied = [](const MatmulKeys::Operand& operand) {
    return operand.pack.value_or(PackLevel::edges) != PackLevel::edges || operand.layout;
  };
  refuse(keys.tile && (*keys.tile)[kK] > 1, "tile", "the format decides the k of a tile, so write 1");
  refuse(keys.vectorize == kK, "vectorize", R"(vectorize must be "n")");
  refuse(keys.transpose.value_or(false), "transpose", "a rule cannot transpose");
  refuse(is_copied(keys.lhs), "lhs", "the lhs takes no pack and no layout");
  refuse(keys.lhs_as && keys.lhs_as != ElementType::i8 && keys.lhs_as != ElementType::f32, "lhs",
         R"(lhs.as must be "i8" or "f32")");
  refuse(is_copied(keys.out), "out", "out takes no pack and no layout");
  refuse(keys.rhs.pack == PackLevel::tile || keys.rhs.pack == PackLevel::whole, "rhs",
         R"(rhs.pack must be "edges" or "block")");
  refuse(keys.rhs.layout || keys.rhs_panel || keys.rhs_fuse.value_or(false), "rhs",
         "the rhs takes no layout, panel or fuse");
  refuse(keys.mask.value_or(false) || keys.shallow.value_or(false) || keys.column_rows.value_or(0) != 0,
         "kernels", "the kernels take no mask, shallow or column");
  refuse(keys.prefetch_lhs.value_or(false), "prefetch", "a rule cannot prefetch the lhs");
}

}  // namespace

MatmulKeys defaults_for_blocks(const MatmulKeys& defaults) {
  MatmulKeys keys;
  keys.source = defaults.source;
  keys.order = defaults.order;
  keys.rhs.pack = PackLevel::block;
  keys.thread_grain = defaults.thread_grain;
  keys.thread_pieces = defaults.thread_pieces;
  keys.thread_piece_grains = defaults.thread_piece_grains;
  keys.thread_overhead = defaults.thread_overhead;
  keys.by_path = defaults.by_path;
  return keys;
}

void settle_block_kernels(MatmulSchedule& schedule) {
  const MatmulKeys& keys = schedule.keys;
  detail::MatmulRule& rule = schedule.rule;
  refuse_other_keys(keys);
  // Floats that are expanded meet the ordinary kernels. All others take a group in each step.
  const bool is_ordinary = rule.kernel_lhs == ElementType::f32 && rule.rhs.pack == PackLevel::block;
  rule.kind = rule.kernel_lhs == ElementType::f32 ? detail::KernelKind::rows : detail::KernelKind::dot;
  rule.tile[kK] = is_ordinary ? 1 : schedule.types.blocks.value().coding.group;
  rule.rhs.order = {.column_major_tiles = true};
  rule.panel = kPanelColumns;
  if (!is_ordinary) schedule.unroll = 1;

  using Sizes = std::vector<std::int64_t>;
  const Sizes rows = keys.kernel_rows.value_or(rule.tile[kM] >= kUsualRows ? Sizes{kUsualRows, 1} : Sizes{1});
  const Sizes columns = keys.kernel_columns.value_or(Sizes{kPanelColumns});
  const auto is_whole_panels = [](std::int64_t width) { return width % kPanelColumns == 0; };
  if (!is_whole_panels(rule.tile[kN]))
    keys.fail("tile", "with block-quantized weights, a tile's n must be a multiple of 16");
  if (rows.back() != 1) keys.fail("kernels", "the kernels' rows must end in 1");
  if (columns.back() != kPanelColumns || !std::ranges::all_of(columns, is_whole_panels))
    keys.fail("kernels",
              "with block-quantized weights, the kernels' columns must be multiples of 16 that end in 16");
  if (rows.front() * columns.front() > kMostBlockKernelSums) {
    keys.fail("kernels", fmt::format("with block-quantized weights, a kernel may have {} sums; {}x{} is more",
                                     kMostBlockKernelSums, rows.front(), columns.front()));
  }
  if (schedule.lanes > kPanelColumns) {
    keys.fail("kernels", fmt::format("with block-quantized weights, kernels.lanes may be at most {}, not {}",
                                     kPanelColumns, schedule.lanes));
  }
  for (const std::int64_t height : rows) rule.rows[rule.row_sizes++] = height;
  // The last panel is padded, so a kernel also serves the columns that only begin its last.
  for (const std::int64_t width : columns) {
    rule.least_columns[rule.column_sizes] = width - kPanelColumns + 1;
    rule.columns[rule.column_sizes++] = width;
  }
}

void settle_block_walk(MatmulSchedule& schedule) {
  detail::MatmulRule& rule = schedule.rule;
  rule.is_direct = false;
  rule.thread_share = 0;
  if (rule.columns[0] > kPanelColumns) rule.burst = 1;
  // Any of these keys may be inherited, so the message gives all three.
  const bool expands = rule.rhs.pack == PackLevel::block;
  if (rule.prefetch_lines > 0 && (rule.prefetch_ahead == 0) != expands) {
    schedule.keys.fail("prefetch",
                       fmt::format("with block-quantized weights, rhs.pack = \"{}\" needs prefetch.lines = 0 "
                                   "or prefetch.ahead {} 0, but the rule has or inherits {} and {}",
                                   expands ? "block" : "edges", expands ? "=" : "above", rule.prefetch_lines,
                                   rule.prefetch_ahead));
  }
}

std::vector<BlockTypes> codings_of(BlockFormat format) {
  if (detail::row_of(format).block != 0) return {{format, detail::row_of(format).coding}};
  std::vector<BlockTypes> all;
  for (const int block : {detail::kMostGroup, detail::kLeastGroup}) {
    for (const ElementType scale : {ElementType::f32, ElementType::f16}) {
      for (const bool has_zero_points : {false, true})
        all.push_back({format, detail::coding_of({format, 0, 0, block, scale, has_zero_points})});
    }
  }
  return all;
}

}  // namespace tilewright::gen
