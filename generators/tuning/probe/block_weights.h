// A packed, block-quantized matrix whose weights are all small integers.
#pragma once

#include <span>
#include <vector>

#include "case.h"

namespace tilewright::probe {

class BlockWeights {
 public:
  explicit BlockWeights(const Matmul& matmul);

  const BlockLayout& layout() const { return layout_; }

  /// The matrix times a vector of n, modulo 2^64.
  std::vector<std::uint64_t> times(std::span<const std::uint64_t> v) const;

  /// The bytes for one call. The first call after `rewind` gets this matrix, so that it can be checked. If
  /// there are few rows, later ones get other weights that are in no cache, as they would in a model.
  const void* next();
  void rewind() { is_first_ = true; }

 private:
  int64_t weight(int64_t k, int64_t n) const;

  BlockLayout layout_;
  Bytes bytes_;
  bool comes_from_memory_;
  bool is_first_ = true;
};

}  // namespace tilewright::probe
