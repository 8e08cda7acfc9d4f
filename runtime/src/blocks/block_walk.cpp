#include "blocks/block_walk.h"

#include <algorithm>

#include "contract/select.h"
#include "matmul/block_copy.h"
#include "matmul/stage.h"
#include "matmul/walker.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// The elements of a row of the lhs that are prepared at once, in buffers on the stack.
constexpr int64_t kStretch = 1024;

/// Preparing an element of the lhs takes about as long as this many multiply-adds.
constexpr int64_t kWorkPerLhsElement = 16;

const MatmulRule& first_match(std::span<const MatmulRule> rules, Contraction contraction) {
  // The choice asks only whether there is one.
  static constexpr CodedRhs kAny = {};
  contraction.prepacked = true;
  contraction.coded_rhs = &kAny;
  const MatmulRule* rule = select_rule(rules, contraction);
  return rule != nullptr ? *rule : rules.back();
}

Operand expand_block(const CodedRhs& coded, Span depth, Span columns, Address buffer) {
  const auto& self = static_cast<const Expansion&>(coded);
  const int group = self.coding.group;
  const int64_t groups = ceil_div(depth.size, group);
  const int64_t group_bytes = self.to_floats ? int64_t{group} * kPanelColumns * size_of(ElementType::f32)
                                             : self.coding.expanded().block_bytes(1);
  const int64_t panel_bytes = groups * group_bytes;
  const int64_t panels = ceil_div(columns.size, kPanelColumns);
  const int64_t stride = std::max(self.packed.columns.outer, panel_bytes);
  const int64_t at_once = std::max<int64_t>(kMaxKernelOffset / 2 / std::max<int64_t>(stride, 1), 1);
  for (int64_t panel = 0; panel < panels; panel += at_once) {
    const ExpandArguments arguments = {
        .from = self.packed.at(depth.first, columns.first + panel * kPanelColumns),
        .to = buffer + panel * panel_bytes,
        .first_group = static_cast<int32_t>(depth.first % self.packed.rows.tile / group),
        .groups = static_cast<int32_t>(groups),
        .panels = static_cast<int32_t>(std::min(at_once, panels - panel)),
        .block_bytes = static_cast<int32_t>(self.packed.rows.outer),
        .from_panel = static_cast<int32_t>(self.packed.columns.outer),
        .to_panel = static_cast<int32_t>(panel_bytes / 4)};
    self.kernel(&arguments);
  }
  Operand expanded = {0, kBlockBytes, true, {0, group, group_bytes}, {kQuad, kPanelColumns, panel_bytes}};
  if (self.to_floats)
    expanded = {0, ElementType::f32, true, {kPanelColumns}, {1, kPanelColumns, panel_bytes / 4}};
  expanded.data = buffer - expanded.at(depth.first, columns.first);
  return expanded;
}

/// Hands a band's tiles to the whole contraction's `finish`.
struct BandFinish {
  static void finish(const void* closure, const FinishedTile& tile) {
    const BandFinish& band = *static_cast<const BandFinish*>(closure);
    FinishedTile in_whole = tile;
    in_whole.batch = band.batch;
    in_whole.rows.first += band.first_row;
    band.whole.finish(band.whole.closure, in_whole);
  }

  const Contraction& whole;
  int64_t batch;
  int64_t first_row;
};

}  // namespace

Operand operand_of(const BlockLayout& layout, Address data) {
  return {data,
          kBlockBytes,
          true,
          {0, block_of(layout), block_bytes_of(layout)},
          {kQuad, kPanelColumns, panel_bytes_of(layout)}};
}

Expansion::Expansion(const BlockLayout& layout, Address data, const MatmulRule& rule)
    : CodedRhs{block_of(layout), kBlockBytes, expand_block},
      packed(operand_of(layout, data)),
      coding(coding_of(layout)),
      to_floats(rule.kernel_lhs == ElementType::f32) {
  if (rule.rhs.pack == PackLevel::edges) return;
  depth_unit = coding.group;
  // With its fields, an expanded group has less than two bytes for each weight.
  room = to_floats ? ElementType::f32 : ElementType::i16;
}

BlockWalk::BlockWalk(const Contraction& contraction, const BlockLayout& layout, Address packed,
                     std::span<const MatmulRule> rules, int threads)
    : contraction_(contraction),
      rule_(first_match(rules, contraction)),
      adapted_(rule_),
      expansion_(layout, packed, rule_),
      threads_(threads),
      band_rows_(contraction.extent[kM]) {
  const int group = expansion_.coding.group;
  const int64_t k = contraction.extent[kK];
  // The rule counts groups, and the walker counts the blocks of the packed matrix.
  adapted_.prefetch_ahead =
      static_cast<int32_t>(ceil_div(int64_t{rule_.prefetch_ahead} * group, block_of(layout)));

  // A kernel may reach across all the panels of a tile.
  const int64_t reach = kMaxKernelOffset / std::max<int64_t>(panel_bytes_of(layout), 1) * kPanelColumns;
  adapted_.tile[kN] = std::min(rule_.tile[kN], reach / rule_.columns[0] * rule_.columns[0]);

  const Operand& lhs = contraction.lhs;
  const bool is_whole_steps = k % rule_.tile[kK] == 0;
  if (lhs.rows.tile == 0 && lhs.columns.inner == 1 && is_whole_steps && rule_reads_lhs(rule_, lhs)) return;
  const int64_t group_bytes =
      expansion_.to_floats ? group * size_of(ElementType::f32) : lhs_group_bytes(expansion_.coding);
  // An odd number of lines, so that the rows of a tile fall in different cache sets.
  row_bytes_ = round_up(ceil_div(k, group) * group_bytes, kCacheLine) | kCacheLine;
  const int64_t most = std::max<int64_t>(forced_room(rule_, kM) / row_bytes_, rule_.rows[0]);
  if (band_rows_ > most)
    band_rows_ = round_up(ceil_div(band_rows_, ceil_div(band_rows_, most)), rule_.rows[0]);
}

Contraction BlockWalk::band_of(int64_t rows, Address memory) const {
  const int group = expansion_.coding.group;
  Contraction band;
  band.extent[kM] = rows;
  band.extent[kN] = contraction_.extent[kN];
  band.extent[kK] = contraction_.extent[kK];
  band.lhs = contraction_.lhs;
  if (row_bytes_ != 0 && expansion_.to_floats) {
    band.lhs = {0, ElementType::f32, true, {row_bytes_ / size_of(ElementType::f32)}, {1}};
  } else if (row_bytes_ != 0) {
    band.lhs = {0, ElementType::i8, true, {row_bytes_}, {1, group, lhs_group_bytes(expansion_.coding)}};
  }
  band.lhs.data = memory;
  band.rhs = expansion_.packed;
  band.prepacked = true;
  band.coded_rhs = &expansion_;
  band.finish = BandFinish::finish;
  return band;
}

int64_t BlockWalk::workspace_bytes() const {
  const int64_t m = contraction_.extent[kM];
  if (contraction_.batch == 0 || m == 0 || contraction_.extent[kN] == 0) return 0;
  int64_t bytes = Blocking(band_of(band_rows_, 0), adapted_, threads_).workspace_bytes;
  if (m % band_rows_ != 0)
    bytes = std::max(bytes, Blocking(band_of(m % band_rows_, 0), adapted_, threads_).workspace_bytes);
  return bytes + band_rows_ * row_bytes_;
}

void BlockWalk::run(const Strategy& strategy, const Context& context, std::byte* workspace) {
  const int64_t m = contraction_.extent[kM];
  if (contraction_.extent[kN] == 0) return;
  expansion_.kernel = strategy.kernels[place_of(rule_, kExpandRhs)];
  for (int64_t batch = 0; batch < contraction_.batch; ++batch) {
    const Operand source = contraction_.lhs.of_batch(batch);
    for (int64_t first = 0; first < m; first += band_rows_) {
      const Span rows = {first, std::min(band_rows_, m - first)};
      if (row_bytes_ != 0) prepare_band(strategy, context, source, rows, address_of(workspace));
      const BandFinish finish = {contraction_, batch, first};
      Contraction band = band_of(rows.size, row_bytes_ != 0 ? address_of(workspace) : source.data);
      band.closure = &finish;
      walk(band, {&adapted_, strategy.kernels, strategy.movers}, Blocking(band, adapted_, threads_), context,
           workspace + band_rows_ * row_bytes_);
    }
  }
}

void BlockWalk::prepare_band(const Strategy& strategy, const Context& context, const Operand& source,
                             Span rows, Address memory) const {
  const int64_t shares = rows.size * contraction_.extent[kK] * kWorkPerLhsElement / rule_.thread_grain;
  const int workers =
      static_cast<int>(std::clamp<int64_t>(shares, 1, std::min<int64_t>(threads_, rows.size)));
  run_pieces(context, workers, workers, [&](int, int64_t piece) {
    for (int64_t row = rows.size * piece / workers; row < rows.size * (piece + 1) / workers; ++row)
      prepare_row(strategy, source, rows.first + row, memory + row * row_bytes_);
  });
}

/// Each stretch is gathered if its elements are apart or it ends in part of a group, then widened if it has
/// 16 bits, and then quantized unless it stays floats.
void BlockWalk::prepare_row(const Strategy& strategy, const Operand& source, int64_t row, Address to) const {
  const auto helper = [&](BlockHelper which) { return strategy.kernels[place_of(rule_, which)]; };
  const int group = expansion_.coding.group;
  const int64_t k = contraction_.extent[kK];
  const bool is_narrow = source.type != ElementType::f32;
  alignas(kCacheLine) std::uint16_t gathered[kStretch];
  alignas(kCacheLine) float widened[kStretch];
  for (int64_t first = 0; first < k; first += kStretch) {
    const Span depth = {first, std::min(kStretch, k - first)};
    const int64_t padded = round_up(depth.size, group);
    const Address floats = expansion_.to_floats ? to + first * sizeof(float) : address_of(widened);
    Address from = source.at(row, first);
    const bool is_in_order = source.columns.tile == 0 && source.columns.inner == 1 && padded == depth.size;
    if (!is_in_order || (expansion_.to_floats && !is_narrow)) {
      from = is_narrow ? address_of(gathered) : floats;
      pack_block(strategy.movers, source, row_major_operand(from, source.type, {row, 1}, depth, kStretch),
                 {row, 1}, depth, 1, group);
    }
    if (is_narrow) {
      run_stage(helper(source.type == ElementType::f16 ? kWidenF16 : kWidenBf16),
                {.from = {from}, .to = {floats}}, 1, padded);
      from = floats;
    }
    if (expansion_.to_floats) continue;
    const Address codes = to + first / group * lhs_group_bytes(expansion_.coding);
    run_stage(helper(kQuantizeLhs),
              {.from = {from},
               .to = {codes},
               .other = {codes + lhs_field_at(expansion_.coding, kLhsSum)},
               .row_scale = {codes + lhs_field_at(expansion_.coding, kLhsScale)},
               .row_zero = {codes + lhs_field_at(expansion_.coding, kLhsStart)}},
              1, padded / group);
  }
}

}  // namespace tilewright::detail
