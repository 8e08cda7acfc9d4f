#include "tuning/spaces/kernel_sizes.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "contract/basics.h"

namespace tilewright::tuning {
namespace {

using std::int64_t;
using Sizes = std::vector<int64_t>;

constexpr int kMostKernelRows = 16;
constexpr int kMostKernelVectors = 16;

/// Cycles for a step of k, on a core that starts two multiply-adds and two loads in each, with a latency of
/// four. The last term prefers fewer loads where nothing else decides.
double cycles(int64_t rows, int64_t vectors) {
  const auto loads = static_cast<double>(rows + vectors);
  return rows == 0 || vectors == 0
             ? 0
             : std::max({static_cast<double>(rows * vectors) / 2, loads / 2, 4.0}) + loads / 8;
}

double cycles_to_cover(const RowsAndVectors& result, int rows, int vectors) {
  const auto [m, n] = result;
  const int64_t across = n / vectors;
  const int64_t down = m / rows;
  const auto band = [&](int64_t height) {
    return static_cast<double>(across) * cycles(height, vectors) + cycles(height, result.second % vectors);
  };
  return static_cast<double>(down) * band(rows) + band(m % rows);
}

}  // namespace

std::vector<std::pair<int, int>> register_tiles(int registers, std::span<const RowsAndVectors> results) {
  const int64_t m = std::ranges::max(results, {}, &RowsAndVectors::first).first;
  const int64_t n = std::ranges::max(results, {}, &RowsAndVectors::second).second;
  std::multimap<double, std::pair<int, int>> by_cost;
  for (int rows = 1; rows <= std::min<int64_t>(m, kMostKernelRows); ++rows) {
    for (int vectors = 1; vectors <= std::min<int64_t>(n, kMostKernelVectors); ++vectors) {
      if (rows * vectors + std::min(rows, vectors) + 1 > registers) continue;
      double cost = 0;
      for (const RowsAndVectors& result : results) cost += std::log(cycles_to_cover(result, rows, vectors));
      by_cost.emplace(cost, std::pair(rows, vectors));
    }
  }
  std::vector<std::pair<int, int>> tiles;
  for (const auto& [cost, tile] : by_cost) tiles.push_back(tile);
  return tiles;
}

Sizes descending(Sizes sizes, int64_t least) {
  std::erase_if(sizes, [&](int64_t size) { return size < least; });
  sizes.push_back(least);
  std::ranges::sort(sizes, std::greater());
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
}

Sizes every_height(int64_t rows) {
  Sizes heights;
  for (; rows > 0; --rows) heights.push_back(rows);
  return heights;
}

Sizes widths_for_edge(int64_t n, int64_t width, int64_t lanes, int64_t unit) {
  const int64_t last = (n - 1) % width + 1;
  if (unit > 1)
    return descending({width, detail::round_up(last, lanes), detail::round_up(last, lanes) - lanes}, unit);
  Sizes widths = {width, last / lanes * lanes};
  for (int64_t bit = lanes / 2; bit > 0; bit /= 2) widths.push_back(last & bit);
  return descending(widths, unit);
}

Sizes widths_for_any_edge(int64_t width, int64_t unit) {
  Sizes widths = {width};
  for (int64_t narrower = unit; narrower < width; narrower *= 2) widths.push_back(narrower);
  // A kernel is masked only if the next is one vector narrower.
  if (unit > 1 && width > 3 * unit) widths.push_back(3 * unit);
  return descending(widths, unit);
}

}  // namespace tilewright::tuning
