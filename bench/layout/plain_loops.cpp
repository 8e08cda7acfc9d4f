// Compiled with -O3. These are contenders, and also the reference that the others are checked against.
#include <array>

#include "layout/problem.h"

namespace tilewright::bench {
namespace {

using std::int64_t;

/// Four outer loops and two within a tile. Those that a problem lacks have one step.
struct Nest {
  std::array<int64_t, 6> count = {1, 1, 1, 1, 1, 1};
  std::array<int64_t, 6> stride = {};  // in the plain tensor
  std::array<int, 2> outer = {};       // the loop over the tiles of each tiled dimension
  std::array<int64_t, 2> extent = {INT64_MAX, INT64_MAX};
};

Nest nest_of(const LayoutProblem& problem) {
  const Extents packed = problem.other_shape(), strides = problem.strides();
  const int rank = static_cast<int>(problem.shape.size()), tiled = static_cast<int>(problem.tiles.size());
  Nest nest;
  for (int d = 0; d < rank; ++d) {
    const int loop = 4 - rank + d;
    nest.count[loop] = packed[d];
    nest.stride[loop] = strides[problem.permutation[d]];
    for (int t = 0; t < tiled; ++t) {
      if (problem.positions[t] != problem.permutation[d]) continue;
      const int slot = 2 - tiled + t;
      nest.count[4 + slot] = problem.tiles[t];
      nest.stride[4 + slot] = nest.stride[loop];
      nest.stride[loop] *= problem.tiles[t];
      nest.outer[slot] = loop;
      nest.extent[slot] = problem.shape[problem.positions[t]];
    }
  }
  return nest;
}

/// Calls visit(packed index, plain index, whether that is inside the plain tensor).
template <class Visit>
void walk(const Nest nest, const Visit visit) {
  const auto& [count, stride, outer, extent] = nest;
  int64_t packed = 0;
  std::array<int64_t, 4> at{};
  for (at[0] = 0; at[0] < count[0]; ++at[0]) {
    for (at[1] = 0; at[1] < count[1]; ++at[1]) {
      for (at[2] = 0; at[2] < count[2]; ++at[2]) {
        for (at[3] = 0; at[3] < count[3]; ++at[3]) {
          const int64_t tile = at[0] * stride[0] + at[1] * stride[1] + at[2] * stride[2] + at[3] * stride[3];
          const int64_t rows = extent[0] - at[outer[0]] * count[4];
          const int64_t columns = extent[1] - at[outer[1]] * count[5];
          for (int64_t i = 0; i < count[4]; ++i) {
            for (int64_t j = 0; j < count[5]; ++j)
              visit(packed++, tile + i * stride[4] + j * stride[5], i < rows && j < columns);
          }
        }
      }
    }
  }
}

template <class T>
void add_border(const Extents& shape, const T* source, T* out) {
  const int64_t images = shape[0], height = shape[1], width = shape[2], channels = shape[3];
  for (int64_t n = 0; n < images; ++n) {
    for (int64_t h = -1; h <= height; ++h) {
      for (int64_t w = -1; w <= width; ++w) {
        const bool inside = h >= 0 && h < height && w >= 0 && w < width;
        for (int64_t c = 0; c < channels; ++c) *out++ = inside ? *source++ : 0;
      }
    }
  }
}

template <class T>
std::function<void()> loop_of(const LayoutProblem& problem, const void* from, void* to) {
  const T* source = static_cast<const T*>(from);
  T* out = static_cast<T*>(to);
  if (problem.operation == Operation::border) return [=] { add_border(problem.shape, source, out); };
  const Nest nest = nest_of(problem);
  if (problem.operation == Operation::pack) {
    return [=] {
      walk(nest,
           [=](int64_t packed, int64_t plain, bool inside) { out[packed] = inside ? source[plain] : 0; });
    };
  }
  return [=] {
    walk(nest, [=](int64_t packed, int64_t plain, bool inside) {
      if (inside) out[plain] = source[packed];
    });
  };
}

}  // namespace

std::function<void()> plain_loop(const LayoutProblem& problem, const void* source, void* out) {
  switch (size_of(problem.type)) {
    case 1: return loop_of<std::uint8_t>(problem, source, out);
    case 2: return loop_of<std::uint16_t>(problem, source, out);
    case 4: return loop_of<std::uint32_t>(problem, source, out);
    default: return loop_of<std::uint64_t>(problem, source, out);
  }
}

void read_through(const void* data, std::size_t bytes) {
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < bytes / sizeof sum; ++i) sum += static_cast<const std::uint32_t*>(data)[i];
  asm volatile("" : : "r"(sum));
}

void constant_loop(const float* source, float* out) {
  for (int top = 0; top < 13; top += 8) {
    for (int left = 0; left < 15; left += 2) {
      for (int row = top; row < top + 8; ++row) {
        for (int column = left; column < left + 2; ++column)
          *out++ = row < 13 && column < 15 ? source[row * 15 + column] : 0;
      }
    }
  }
}

}  // namespace tilewright::bench
