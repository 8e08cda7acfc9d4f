#include "layout/problem.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

namespace tilewright::bench {
namespace {

using std::int64_t;

std::size_t bytes_of(const Extents& shape, ElementType type) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{size_of(type)}, std::multiplies());
}

/// A power of two near the square root, and the factor that goes with it.
std::pair<int64_t, int64_t> sides_of(int64_t elements) {
  const int64_t first = int64_t{1} << std::ilogb(elements) / 2;
  return {first, elements / first};
}

}  // namespace

std::vector<LayoutProblem> layout_problems(ElementType type, int64_t bytes, Variant variant) {
  constexpr const char* kVariants[] = {"even", "ragged", "unaligned"};
  const bool ragged = variant == Variant::ragged;
  std::vector<LayoutProblem> all;
  const std::string size =
      bytes < 1 << 20 ? fmt::format("{}K", bytes >> 10) : fmt::format("{}M", bytes >> 20);
  const auto add = [&](const std::string& layout, LayoutProblem problem) {
    problem.type = type;
    problem.group = size;
    problem.offset = variant == Variant::unaligned ? 16 : 0;
    const auto push = [&](Operation operation, const char* verb) {
      problem.operation = operation;
      problem.name = fmt::format("{} {} {} {} {}", verb, name_of(type), layout, size,
                                 kVariants[static_cast<int>(variant)]);
      all.push_back(problem);
    };
    if (problem.tiles.empty()) return push(Operation::border, "pad");
    push(Operation::pack, "pack");
    push(Operation::unpack, "unpack");
  };
  const int64_t elements = bytes / size_of(type);

  const auto [rows, columns] = sides_of(elements);
  const Extents matrix = ragged ? Extents{rows - 3, columns + 5} : Extents{rows, columns};
  for (const auto& [outer, k] :
       {std::pair{8, 1}, {16, 1}, {16, 2}, {16, 4}, {32, 32}, {3, 1}, {6, 1}, {12, 1}, {14, 1}, {24, 1}}) {
    add(fmt::format("lhs-{}x{}", outer, k), {"", {}, type, matrix, {0, 1}, {outer, k}, {0, 1}});
    add(fmt::format("rhs-{}x{}", outer, k), {"", {}, type, matrix, {1, 0}, {outer, k}, {1, 0}});
  }

  const int64_t n = bytes > 4 << 20 ? 8 : 1;
  auto [h, w] = sides_of(elements / n / 64);
  const int64_t c = ragged ? 61 : 64;
  if (ragged) std::tie(h, w) = std::pair(h - 1, w + 3);
  add("NCHW-NCHW16c", {"", {}, type, {n, c, h, w}, {1}, {16}, {0, 1, 2, 3}});
  add("NHWC-NCHW16c", {"", {}, type, {n, h, w, c}, {3}, {16}, {0, 3, 1, 2}});
  add("NHWC-NHWC4h4w", {"", {}, type, {n, h, w, c}, {1, 2}, {4, 4}, {0, 1, 2, 3}});
  add("NHWC", {"", {}, type, {n, h, w, c}});
  return all;
}

Extents LayoutProblem::other_shape() const {
  if (operation == Operation::border) return {shape[0], shape[1] + 2, shape[2] + 2, shape[3]};
  Extents outer = shape, packed;
  for (std::size_t i = 0; i < tiles.size(); ++i)
    outer[positions[i]] = (shape[positions[i]] + tiles[i] - 1) / tiles[i];
  for (const int64_t dim : permutation) packed.push_back(outer[dim]);
  packed.insert(packed.end(), tiles.begin(), tiles.end());
  return packed;
}

Extents LayoutProblem::strides() const {
  Extents result(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), result.rbegin(), int64_t{1}, std::multiplies());
  return result;
}

std::size_t LayoutProblem::source_bytes() const {
  return bytes_of(operation == Operation::unpack ? other_shape() : shape, type);
}

std::size_t LayoutProblem::out_bytes() const {
  return bytes_of(operation == Operation::unpack ? shape : other_shape(), type);
}

}  // namespace tilewright::bench
