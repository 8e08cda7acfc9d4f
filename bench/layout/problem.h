// The layout changes that the benchmark times, as plain data, and the ways in which others can make them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/suite.h"
#include "tilewright/element.h"

namespace tilewright::bench {

using Extents = std::vector<std::int64_t>;

enum class Operation { pack, unpack, border };

/// Both tensors are dense, and padding is zero. The rank is 2 or 4, and at most two dimensions are tiled.
struct LayoutProblem {
  std::string name;
  Operation operation = Operation::pack;
  ElementType type = ElementType::f32;
  Extents shape;
  Extents positions = {};
  Extents tiles = {};
  Extents permutation = {};
  /// The bytes from the start of a cache line to each tensor.
  int offset = 0;
  /// The tensor's size, roughly, such as "4M".
  std::string group = {};

  /// The packed shape, or the one with the border.
  Extents other_shape() const;
  Extents strides() const;
  std::size_t source_bytes() const;
  std::size_t out_bytes() const;
};

/// Sides that are powers of two; sides a little off those; or the first again, aligned to only 16 bytes.
enum class Variant { even, ragged, unaligned };

/// Every layout, for a plain tensor of about that many bytes.
std::vector<LayoutProblem> layout_problems(ElementType type, std::int64_t bytes, Variant variant);

/// The loop nest that anyone would write, with its sizes given at run time.
std::function<void()> plain_loop(const LayoutProblem& problem, const void* source, void* out);

/// The same for a 13x15 f32 matrix and 8x2 tiles, with every size known to the compiler.
void constant_loop(const float* source, float* out);

/// Reads every byte once, in order.
void read_through(const void* data, std::size_t bytes);

void add_onednn_reorders(const LayoutProblem& problem, void* source, void* out, Case& to);

}  // namespace tilewright::bench
