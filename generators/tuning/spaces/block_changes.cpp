#include "tuning/spaces/block_changes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuning/spaces/kernel_sizes.h"

namespace tilewright::tuning {
namespace {

using detail::kM;
using detail::kN;
using detail::kPanelColumns;
using detail::PackLevel;
using gen::MatmulKeys;
using std::int64_t;

constexpr std::size_t kMostKernelSizes = 8;
constexpr int64_t kMostKernelPanels = 4;
/// In groups.
constexpr int64_t kUsualPrefetchDistance = 8;

/// Kernels that read the packed matrix fetch ahead in it, and the others fetch the next block.
void aim_prefetch(MatmulKeys& keys) {
  const int64_t ahead = keys.prefetch_ahead.value_or(0);
  keys.prefetch_ahead = keys.rhs.pack == PackLevel::block ? 0 : ahead != 0 ? ahead : kUsualPrefetchDistance;
}

}  // namespace

std::vector<KeyEdit> block_kernel_sizes(const gen::MatmulSchedule& schedule, const MatmulSubject& subject) {
  const detail::MatmulRule& rule = schedule.rule;
  std::vector<RowsAndVectors> results;
  for (const detail::Contraction& each : subject.timed())
    results.emplace_back(each.extent[kM], detail::round_up(each.extent[kN], kPanelColumns) / schedule.lanes);
  // Even where no kernel of whole panels fits in the registers, the narrowest are worth a try.
  const int registers = std::max(schedule.machine.vector_registers, 2 * kPanelColumns / schedule.lanes + 3);
  std::vector<KeyEdit> edits;
  for (const auto& [rows, vectors] : register_tiles(registers, results)) {
    const int64_t width = int64_t{vectors} * schedule.lanes;
    if (width % kPanelColumns != 0 || width > kMostKernelPanels * kPanelColumns) continue;
    const MatmulKeys::Triple tile = {
        detail::round_up(rule.tile[kM], rows),
        rule.tile[kN] > rule.columns[0] ? std::max(rule.tile[kN] / width * width, width) : width, 1};
    edits.push_back({fmt::format("kernel = {}x{}", rows, width), [=, height = rows](MatmulKeys& keys) {
                       keys.tile = tile;
                       keys.kernel_rows = every_height(height);
                       keys.kernel_columns = descending({width}, kPanelColumns);
                     }});
    if (edits.size() == kMostKernelSizes) break;
  }
  return edits;
}

std::vector<KeyEdit> block_tile_widths(const gen::MatmulSchedule& schedule,
                                       const MatmulSubject& /*subject*/) {
  std::vector<KeyEdit> edits;
  for (const int64_t kernels : {1, 4, 16}) {
    edits.push_back(
        {fmt::format("tile.n = {} kernels", kernels),
         [width = kernels * schedule.rule.columns[0]](MatmulKeys& keys) { (*keys.tile)[kN] = width; }});
  }
  return edits;
}

std::vector<KeyEdit> block_expansion(const gen::MatmulSchedule& schedule, const MatmulSubject& /*subject*/) {
  const bool expands = schedule.rule.rhs.pack == PackLevel::edges;
  const PackLevel level = expands ? PackLevel::block : PackLevel::edges;
  return {
      {fmt::format("rhs.pack = {}", name_of(level)), [=, rows = schedule.rule.block[kM]](MatmulKeys& keys) {
         keys.rhs.pack = level;
         // Only an expanded block has to fit in the caches. Reading in place is fastest in long stretches.
         keys.block = {rows, 0, 0};
         keys.cache_l1 = expands ? 50 : 0;
         keys.cache_l2 = expands ? 30 : 0;
         aim_prefetch(keys);
       }}};
}

std::vector<KeyEdit> block_prefetch_lines(const gen::MatmulSchedule& schedule,
                                          const MatmulSubject& /*subject*/) {
  std::vector<KeyEdit> edits;
  // A step is a whole group, so it has many more lines than an ordinary kernel's.
  for (const int64_t lines : {0, 16, 4, 2, 1}) {
    edits.push_back({fmt::format("prefetch.lines = {}", lines), [=](MatmulKeys& keys) {
                       keys.prefetch_lines = lines;
                       aim_prefetch(keys);
                     }});
  }
  if (schedule.rule.prefetch_lines == 0) return edits;
  for (const int64_t cache : {1, 2, 3})
    edits.push_back(
        {fmt::format("prefetch.cache = {}", cache), [=](MatmulKeys& keys) { keys.prefetch_cache = cache; }});
  return edits;
}

}  // namespace tilewright::tuning
