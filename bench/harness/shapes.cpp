#include "harness/shapes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <stdexcept>

namespace tilewright::bench {
namespace {

/// The peers take 32-bit sizes, and a product of two such extents cannot overflow.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 24;

using Cells = std::vector<std::string>;

Cells split(const std::string& line, char separator) {
  Cells cells(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) {
    cell.erase(cell.find_last_not_of(" \t\r") + 1);
    cell.erase(0, cell.find_first_not_of(" \t"));
  }
  return cells;
}

struct Header {
  char separator;
  Cells names;

  bool has(const std::string& name) const { return std::ranges::count(names, name) == 1; }

  /// Empty where the row or the header lacks the column.
  std::string cell(const Cells& row, const std::string& name) const {
    const auto column = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    return column < std::min(names.size(), row.size()) ? row[column] : "";
  }
};

std::optional<Header> as_header(std::string line) {
  for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const char separator : {',', ';', '\t'}) {
    Header header{separator, split(line, separator)};
    if (header.has("m") && header.has("n") && header.has("k")) return header;
  }
  return std::nullopt;
}

}  // namespace

std::string Shape::name() const { return fmt::format("{}x{}x{}", m, n, k); }

std::vector<Shape> read_shapes(std::istream& file, const std::string& path) {
  std::vector<Shape> shapes;
  std::optional<Header> header;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (!header) {
      header = as_header(line);
      continue;
    }
    const Cells row = split(line, header->separator);
    if (std::ranges::all_of(row, &std::string::empty) || line.starts_with('#')) continue;
    const auto extent = [&](const std::string& name) {
      const std::string text = header->cell(row, name);
      std::int64_t value = 0;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
      if (end != text.data() + text.size() || value < 1 || value > kMaxExtent) {
        throw std::runtime_error(fmt::format("{}:{}: {} is \"{}\" but must be a whole number from 1 to {}",
                                             path, number, name, text, kMaxExtent));
      }
      return value;
    };
    if (row.size() > header->names.size() && !row[header->names.size()].empty()) {
      throw std::runtime_error(fmt::format("{}:{}: the row has more cells than the header", path, number));
    }
    shapes.push_back({header->cell(row, "group"), extent("m"), extent("n"), extent("k")});
  }
  if (!header)
    throw std::runtime_error(path + ": no line of UTF-8 text names the columns m, n and k once each");
  return shapes;
}

}  // namespace tilewright::bench
