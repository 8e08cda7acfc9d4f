#include "harness/shapes.h"

#include <fmt/core.h>

#include "files/csv.h"

namespace tilewright::bench {

std::string Shape::name() const { return fmt::format("{}x{}x{}", m, n, k); }

std::vector<Shape> parse_shapes(std::string_view text, const std::string& path) {
  // The peers take 32-bit sizes, and a product of two such extents cannot overflow.
  constexpr std::int64_t kMaxExtent = std::int64_t{1} << 24;
  gen::CsvReader file(text, path, {.names = {"group", "m", "n", "k"}, .required = {{"m"}, {"n"}, {"k"}}});
  std::vector<Shape> shapes;
  while (const std::optional<gen::CsvRow> row = file.next_row()) {
    const auto extent = [&](const char* name) { return row->number(name, 1, kMaxExtent); };
    shapes.push_back({row->text("group"), extent("m"), extent("n"), extent("k")});
  }
  return shapes;
}

}  // namespace tilewright::bench
