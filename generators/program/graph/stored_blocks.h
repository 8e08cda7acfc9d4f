// Block-quantized weights as a file stores them, and how they come to the layout that the kernels read.
#pragma once

#include <compare>
#include <optional>

#include "program/graph/graph.h"

namespace tilewright::gen {

// A k x n matrix, in which a weight is (code - zero) * scale. Along k, each `block` weights share a scale and
// a zero, and the last block may be partial.
struct StoredBlocks {
  // A matrix among the elements of a tensor. Integers of fewer than 8 bits share a byte, lowest bits first.
  struct Matrix {
    Tensor tensor = nullptr;
    int bits = 0;  // of an integer, or 0 for the tensor's own floats
    bool is_signed = false;
    // Both count the matrix's own elements, however few bits those have.
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 0;

    auto operator<=>(const Matrix&) const = default;
  };

  std::int64_t k;
  std::int64_t n;
  std::int64_t block;
  Matrix codes;
  // These two have a row for each block. With no tensor of zeros, each is `default_zero`.
  Matrix scales;
  Matrix zeros = {};
  int default_zero = 0;

  auto operator<=>(const StoredBlocks&) const = default;
};

// Every matrix must lie inside its tensor. The result stands for the very same weights. There is none unless
// the tensors are constants, each zero is a value that a code can have, and the blocks can be cut into ones
// of 16 or a higher power of two.
std::optional<node::Blocks> packed_blocks(const StoredBlocks& source);

}  // namespace tilewright::gen
