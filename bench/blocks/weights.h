// Seeded block-quantized weights, laid out as the files that users bring hold them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilewright/block_rhs.h"

namespace tilewright::bench {

/// A GGUF type, or MatMulNBits with its attributes.
struct WeightKind {
  BlockFormat format;
  /// For MatMulNBits only.
  int block = 0;
  bool has_zero_points = false;

  bool is_gguf() const { return block == 0; }
  /// Of a MatMulNBits code.
  int bits() const { return format == BlockFormat::nbits4 ? 4 : 8; }
  /// As in "q4_0", "nbits4-32", or "nbits4-32z" with zero points.
  std::string name() const;
};

/// n rows of k weights.
struct Weights {
  /// The codes are any bytes, and the scales have either sign. Throws unless k is whole blocks.
  static Weights random(const WeightKind& kind, std::int64_t n, std::int64_t k);

  /// Decodes one row plainly, with no code from the library.
  std::vector<double> row(std::int64_t index) const;
  std::size_t bytes() const { return codes.size() + scales.size() * sizeof(float) + zero_points.size(); }

  WeightKind kind;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// Whole GGUF blocks, or the input B of MatMulNBits.
  std::vector<std::uint8_t> codes = {};
  /// The other inputs of MatMulNBits.
  std::vector<float> scales = {};
  std::vector<std::uint8_t> zero_points = {};
};

/// The same values for MatMulNBits, which has an equal of Q4_0 and of Q8_0. The result has no codes for the
/// other GGUF types.
Weights as_nbits(const Weights& weights);

}  // namespace tilewright::bench
