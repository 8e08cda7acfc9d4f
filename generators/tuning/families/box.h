// A box is the shapes that one `when` can name: a range for each of m, n and k, and forms for each input.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "contract/matmul_rule.h"
#include "tuning/shapes.h"

namespace tilewright::tuning {

/// A size is either 1 throughout a box or nowhere in it, since a vector has two forms at once. A vector whose
/// elements are adjacent is called plain here.
struct Box {
  Sizes least;
  Sizes most;
  std::uint8_t lhs;  // Form bits
  std::uint8_t rhs;

  bool operator==(const Box&) const = default;

  bool has_vector_lhs() const { return most[detail::kM] == 1 || most[detail::kK] == 1; }
  bool has_vector_rhs() const { return most[detail::kK] == 1 || most[detail::kN] == 1; }
  /// The number of different sizes in it.
  double members() const;
  /// The doublings from the start of a range to just past its end.
  double octaves(detail::Loop loop) const;
  detail::Loop widest() const;
  /// The product of the octaves and the numbers of forms. It is 0 if a range is empty.
  double volume() const;
  bool contains(const MatmulShape& shape) const;

  /// `size` is the last of the first part.
  std::array<Box, 2> cut_after(detail::Loop loop, std::int64_t size) const;
  /// Two parts of about equal octaves, along the widest range.
  std::array<Box, 2> halves() const;
  /// The first form of that input, and the others.
  std::array<Box, 2> cut_forms(std::uint8_t Box::* input) const;
};

/// Parts that cover the box, in each of which one and the same rule is the first to match.
std::vector<Box> cut_by_rules(const Box& box, std::span<const detail::MatmulRule> rules);

}  // namespace tilewright::tuning
