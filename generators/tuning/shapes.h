// The shape file of `tune --shapes`. docs/tuning.md gives its columns.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "contract/matmul_rule.h"
#include "rules/matmul_rules.h"
#include "tuning/probe/protocol.h"

namespace tilewright::tuning {

/// Moving a byte takes about as long as this many multiply-adds.
inline constexpr double kWorkOfByte = 4;

/// m, n and k.
using Sizes = std::array<std::int64_t, 3>;

struct MatmulShape {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  /// If any size is a range, these are the lower ends, and m, n and k are the upper ones.
  std::optional<Sizes> least;
  gen::MatmulTypes types = {ElementType::f32, ElementType::f32, ElementType::f32};
  detail::Form lhs = detail::kPlain;
  detail::Form rhs = detail::kPlain;
  // No rule can tell shapes apart by these, nor by the coding in `types`.
  int block_size = detail::kMostGroup;  // of a format that leaves it open
  std::int64_t batch = 1;
  std::int64_t lhs_stride = 0;  // 0 if it is dense
  std::int64_t rhs_stride = 0;
  std::int64_t out_stride = 0;
  int misalignment = 0;  // bytes from a cache line to the start of each operand
  int threads = 0;       // 0 for all that are being tuned for

  double count = 1;
  std::string place;  // "file:line:1"

  /// As in "f32 128x768x768 rhs=packed" or "f32 (1-512)x768x768". Shapes with one name get one rule.
  std::string name() const;
  /// What `name` leaves out of block-quantized weights, as in " 128 f16 z". Empty for all but MatMulNBits.
  std::string coding_name() const;
  /// What k must be a multiple of.
  std::int64_t depth_unit() const;
  /// The one shape of a range that has these sizes, with k rounded up to its unit.
  MatmulShape with_sizes(const Sizes& sizes) const;
  Sizes sizes() const { return {m, n, k}; }
  /// The multiply-adds of one call.
  double work() const { return static_cast<double>(batch * m) * static_cast<double>(n * k); }
  /// With no layout for a packed rhs.
  probe::Matmul operands() const;
};

/// As in "f32", "u8xi8", "q4_0", or "f32xq4_0" where the lhs is not quantized.
std::string types_name(const gen::MatmulTypes& types);
/// The types that a word in lower case names. Nothing if the stock library has no such pair.
std::optional<gen::MatmulTypes> types_named(std::string_view word);
/// As in "f32, f64, ...".
std::string all_types_names();

struct MoveShape {
  probe::Move move;
  int element_bytes = 4;
  double count = 1;
  std::string place;

  std::string name() const;
};

struct Shapes {
  std::vector<MatmulShape> matmuls = {};
  std::vector<MoveShape> moves = {};
  bool has_counts = false;
  std::size_t left_out = 0;
};

/// Rows with one name become one shape, with the sum of their counts and the batch and strides that have the
/// most. Past `most_shapes`, those with the least work are left out. Throws InputError.
Shapes parse_shapes(std::string_view text, const std::string& path, std::size_t most_shapes = SIZE_MAX);

}  // namespace tilewright::tuning
