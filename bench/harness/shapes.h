// The list of matmul shapes: a CSV file with the columns m, n and k, and optionally group.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::bench {

struct Shape {
  std::string group;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  /// As in "13x15x7".
  std::string name() const;
  double operations() const { return 2.0 * static_cast<double>(m * n) * static_cast<double>(k); }
  bool operator==(const Shape&) const = default;
};

/// Throws an error with `path` and the line for a bad file.
std::vector<Shape> parse_shapes(std::string_view text, const std::string& path);

}  // namespace tilewright::bench
