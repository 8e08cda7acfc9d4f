// The list of matmul shapes: a CSV file with the columns m, n and k, and optionally group.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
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

/// Takes the file as spreadsheets save it: any order and case of columns, commas, semicolons or tabs, quotes,
/// and lines above the header. Throws std::runtime_error with `path` and the line for anything else.
std::vector<Shape> read_shapes(std::istream& file, const std::string& path);

}  // namespace tilewright::bench
