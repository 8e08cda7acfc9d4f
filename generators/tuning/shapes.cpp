#include "tuning/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <utility>

#include "files/input_error.h"

namespace tilewright::tuning {
namespace {

using detail::Form;
using std::int64_t;
using Cells = std::vector<std::string>;

/// The probe's sums stay exact, and no product of two extents overflows.
constexpr int64_t kMaxExtent = int64_t{1} << 24;
constexpr int64_t kMaxCount = int64_t{1} << 60;
constexpr std::string_view kColumns[] = {"op",         "m",     "n",     "k",          "types",
                                         "lhs",        "rhs",   "batch", "lhs_stride", "rhs_stride",
                                         "out_stride", "count", "tile",  "layout",     "padding"};

/// Takes one row from `text`. A quoted cell may span lines.
Cells take_row(std::string_view& text, char separator, int& line) {
  Cells cells(1);
  for (bool is_quoted = false; !text.empty();) {
    const char c = text.front();
    text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    const bool ends_line = c == '\n' || c == '\r';
    line += ends_line ? 1 : 0;
    if (ends_line && !is_quoted) break;
    // A quotation mark in the middle of a cell, as in 12" screen, opens nothing.
    if (c == '"' && is_quoted && text.starts_with('"')) {
      text.remove_prefix(1);
    } else if (c == '"' && (is_quoted || cells.back().find_first_not_of(' ') == std::string::npos)) {
      is_quoted = !is_quoted;
      if (is_quoted && text.find('"') == std::string_view::npos) return {};
    } else if (c == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) {
    for (std::size_t at = 0; (at = cell.find("\xC2\xA0", at)) != std::string::npos;) cell.replace(at, 2, " ");
    cell.erase(cell.find_last_not_of(" \t") + 1);
    cell.erase(0, cell.find_first_not_of(" \t"));
  }
  return cells;
}

Cells as_names(Cells cells) {
  for (std::string& cell : cells) {
    cell = gen::to_lower(cell);
    std::ranges::replace_if(cell, [](char c) { return c == ' ' || c == '-'; }, '_');
    if (cell == "type" || cell == "dtype") cell = "types";
  }
  return cells;
}

struct Row {
  const Cells& header;
  Cells cells;
  std::string place;

  [[noreturn]] void fail(std::string_view reason) const {
    throw gen::InputError(fmt::format("{}: error: {}", place, reason));
  }

  /// Empty where the row or the header lacks the column.
  std::string text(std::string_view name) const {
    const auto column = static_cast<std::size_t>(std::ranges::find(header, name) - header.begin());
    return column < std::min(header.size(), cells.size()) ? cells[column] : "";
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view wanted) const {
    fail(fmt::format(R"({} is "{}" but must be {})", name, text(name).substr(0, 40), wanted));
  }

  /// A spreadsheet may write 64 as 64.0 or 64,00. Three zeros could also be thousands. 6.4E+01 is
  /// exact too, but 1.02E+03 has lost a digit.
  static std::optional<int64_t> whole_number(std::string_view digits) {
    if (const std::size_t power = digits.find("E+");
        power != std::string_view::npos && power > 2 && digits[1] == '.') {
      const std::string all = digits[0] + std::string(digits.substr(2, power - 2));
      const auto length =
          static_cast<std::size_t>(whole_number(digits.substr(power + 2, 2)).value_or(99)) + 1;
      const bool is_exact = digits.size() <= power + 4 && length <= all.size() &&
                            all.find_first_not_of('0', length) == std::string::npos;
      return is_exact ? whole_number(all.substr(0, length)) : std::nullopt;
    }
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    const std::string_view rest(end, digits.end());
    const bool is_whole = rest.empty() || rest == ".0" || rest == ".00" || rest == ",0" || rest == ",00";
    return error == std::errc() && is_whole ? std::optional(value) : std::nullopt;
  }

  int64_t number(std::string_view name, int64_t least, int64_t most,
                 std::optional<int64_t> otherwise = {}) const {
    if (text(name).empty() && otherwise) return *otherwise;
    const std::optional<int64_t> value = whole_number(text(name));
    if (!value || *value < least || *value > most)
      refuse(name, fmt::format("a whole number from {} to {}, in digits alone", least, most));
    return *value;
  }

  /// As in "16x4", or "16" for both.
  std::array<int64_t, 2> pair(std::string_view name, int64_t least) const {
    const std::string both = gen::to_lower(text(name));
    const auto first = whole_number(both.substr(0, both.find('x')));
    const auto second = whole_number(both.substr(both.find('x') + 1));
    if (!first || !second || std::min(*first, *second) < least ||
        std::max(*first, *second) > gen::kMaxTileExtent)
      refuse(name,
             fmt::format("rows and columns, as in 16x4, each from {} to {}", least, gen::kMaxTileExtent));
    return {*first, *second};
  }

  /// The first, if the cell is empty.
  std::size_t choice(std::string_view name, std::span<const char* const> choices) const {
    const auto found = std::ranges::find(choices, gen::to_lower(text(name)));
    if (found == choices.end() && !text(name).empty())
      refuse(name, fmt::format("one of {}", fmt::join(choices, ", ")));
    return found == choices.end() ? 0 : found - choices.begin();
  }
};

std::string types_name(const gen::MatmulTypes& types) {
  return types.lhs == types.rhs ? name_of(types.rhs)
                                : fmt::format("{}x{}", name_of(types.lhs), name_of(types.rhs));
}

gen::MatmulTypes read_types(const Row& row) {
  const std::string word = gen::to_lower(row.text("types"));
  Cells valid;
  for (const gen::MatmulTypes& types : gen::stock_types()) {
    valid.push_back(types_name(types));
    if (word.empty() || word == valid.back() ||
        word == fmt::format("{}x{}", name_of(types.lhs), name_of(types.rhs)))
      return types;
  }
  row.refuse("types", fmt::format("one of {}", fmt::join(valid, ", ")));
}

/// A vector whose elements are adjacent is plain, whichever way it was named.
void read_storage(const Row& row, const std::string& name, int64_t rows, int64_t columns, Form& form,
                  int64_t& stride) {
  form =
      static_cast<Form>(1U << row.choice(name, std::span(detail::kFormNames).first(name == "rhs" ? 4 : 3)));
  stride = row.number(name + "_stride", 0, INT32_MAX, 0);
  if (form == detail::kPacked) stride = 0;
  const int64_t length = form == detail::kTransposed ? rows : columns;
  if (stride != 0 && stride < length) row.refuse(name + "_stride", fmt::format("at least {}", length));
  if (form == detail::kPacked || (rows > 1 && columns > 1)) return;
  if (rows * columns > 1 && (form == detail::kStrided || (length == 1 && stride > 1))) {
    form = detail::kStrided;
  } else {
    form = detail::kPlain;
    stride = 0;
  }
}

MatmulShape read_matmul(const Row& row) {
  MatmulShape shape;
  shape.m = row.number("m", 1, kMaxExtent);
  shape.n = row.number("n", 1, kMaxExtent);
  shape.k = row.number("k", 1, kMaxExtent);
  shape.types = read_types(row);
  shape.batch = row.number("batch", 1, kMaxExtent, 1);
  // Matrices that share a rhs are multiplied as one tall one.
  if (gen::to_lower(row.text("rhs")) == "packed") shape.m *= std::exchange(shape.batch, 1);
  if (shape.m > kMaxExtent)
    row.fail(fmt::format("with a packed rhs, batch times m may be at most {}", kMaxExtent));
  read_storage(row, "lhs", shape.m, shape.k, shape.lhs, shape.lhs_stride);
  read_storage(row, "rhs", shape.k, shape.n, shape.rhs, shape.rhs_stride);
  shape.out_stride = row.number("out_stride", 0, INT32_MAX, 0);
  if (shape.out_stride != 0 && shape.out_stride < shape.n)
    row.refuse("out_stride", fmt::format("at least {}", shape.n));

  shape.count = static_cast<double>(row.number("count", 1, kMaxCount, 1));
  shape.place = row.place;
  return shape;
}

MoveShape read_move(const Row& row, probe::Move::Kind kind) {
  std::vector<const char*> types;
  for (const detail::TypeRow& type : detail::kTypes) types.push_back(name_of(type.type));
  MoveShape shape = {{.kind = kind,
                      .rank = 2,
                      .shape = {row.number("m", 1, kMaxExtent), row.number("n", 1, kMaxExtent)},
                      .permutation = {0, 1}},
                     size_of(static_cast<ElementType>(row.choice("types", types))),
                     static_cast<double>(row.number("count", 1, kMaxCount, 1)),
                     row.place};
  probe::Move& move = shape.move;
  if (kind == probe::Move::Kind::pad) {
    std::ranges::copy(row.pair("padding", 0), move.low);
    std::ranges::copy(move.low, move.high);
    return shape;
  }
  constexpr const char* kLayouts[] = {"mnmn", "mnnm", "nmmn", "nmnm"};
  const std::size_t layout = row.choice("layout", kLayouts);
  const std::array<int64_t, 2> tile = row.pair("tile", 1);
  move.tile_count = 2;
  for (const std::size_t d : {0, 1}) {
    move.permutation[d] = static_cast<int64_t>(d ^ layout >> 1);
    move.positions[d] = static_cast<int64_t>(d ^ (layout & 1));
    move.tiles[d] = tile[move.positions[d]];
  }
  return shape;
}

/// Takes the lines up to the header, and gives its separator.
char take_header(std::string_view& text, int& line, Cells& header, const std::string& path) {
  while (!text.empty()) {
    const std::string_view candidate = text.substr(0, text.find_first_of("\r\n"));
    const std::string place = fmt::format("{}:{}:1", path, line++);
    text.remove_prefix(candidate.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    for (const char separator : {',', ';', '\t', '|'}) {
      std::string_view rest = candidate;
      int unused = 0;
      header = as_names(take_row(rest, separator, unused));
      const auto count = [&](std::string_view name) { return std::ranges::count(header, name); };
      if (count("m") == 0 || count("n") == 0 || count("k") + count("op") == 0) continue;
      for (const std::string_view name : kColumns) {
        if (count(name) > 1) Row{header, {}, place}.fail(fmt::format("there are two columns named {}", name));
      }
      return separator;
    }
  }
  throw gen::InputError(path +
                        ":1:1: error: no line names all of the columns m, n and k; add such a header, and "
                        "save the file as UTF-8");
}

}  // namespace

std::string MatmulShape::name() const {
  std::string text = fmt::format("{} {}x{}x{}", types_name(types), m, n, k);
  for (const auto& [side, form] : {std::pair{"lhs", lhs}, {"rhs", rhs}}) {
    if (form != detail::kPlain) text += fmt::format(" {}={}", side, name_of(form));
  }
  return text;
}

probe::Matmul MatmulShape::operands() const {
  const auto matrix = [](Form form, int64_t stride, int64_t rows, int64_t columns) -> probe::Matrix {
    if (form == detail::kTransposed) return {1, std::max(stride, rows)};
    const int64_t step = form == detail::kStrided ? 2 : 1;
    return {std::max(stride, columns * step), step};
  };
  return {batch,
          m,
          n,
          k,
          matrix(lhs, lhs_stride, m, k),
          matrix(rhs, rhs_stride, k, n),
          matrix(detail::kPlain, out_stride, m, n),
          types.lhs,
          types.rhs,
          types.sum,
          rhs == detail::kPacked ? 1 : 0,
          {}};
}

std::string MoveShape::name() const {
  const auto joined = [](const int64_t* sizes, int length, const char* between) {
    return fmt::format("{}", fmt::join(sizes, sizes + length, between));
  };
  const std::string size = fmt::format("{}-bit {}", 8 * element_bytes, joined(move.shape, move.rank, "x"));
  if (move.kind == probe::Move::Kind::pad)
    return fmt::format("pad {} by {}", size, joined(move.high, move.rank, "x"));
  std::string layout;
  const char* letters = move.rank == 2 ? "mn" : "abcdefgh";
  for (int d = 0; d < move.rank; ++d) layout += static_cast<char>(std::toupper(letters[move.permutation[d]]));
  for (int t = 0; t < move.tile_count; ++t) layout += letters[move.positions[t]];
  return fmt::format("{} {} {} {}", move.kind == probe::Move::Kind::pack ? "pack" : "unpack", size, layout,
                     joined(move.tiles, move.tile_count, "x"));
}

Shapes parse_shapes(std::string_view text, const std::string& path) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  int line = 1;
  Cells header;
  const char separator = take_header(text, line, header, path);
  Shapes shapes;
  shapes.has_counts = std::ranges::count(header, "count") != 0;
  struct Seen {
    std::size_t place;
    std::map<std::array<int64_t, 4>, double> counts = {};  // by batch and strides
    double most = 0;
  };
  std::map<std::string, Seen> seen;
  while (!text.empty()) {
    Row row = {header, {}, fmt::format("{}:{}:1", path, line)};
    row.cells = take_row(text, separator, line);
    if (row.cells.empty()) row.fail("a quoted cell is never closed");
    // Files that were joined repeat their header, and a spreadsheet may end in its sums.
    const Cells words = as_names(row.cells);
    if (words == header || words[0] == "total" || words[0] == "totals") continue;
    if (std::ranges::all_of(row.cells, &std::string::empty) || row.cells[0].starts_with('#')) continue;
    if (!std::ranges::all_of(row.cells | std::views::drop(header.size()), &std::string::empty))
      row.fail("the row has more cells than the header");
    constexpr const char* kOps[] = {"matmul", "pack", "unpack", "pad"};
    if (const std::size_t op = row.choice("op", kOps); op != 0) {
      const MoveShape shape = read_move(row, static_cast<probe::Move::Kind>(op - 1));
      const auto [entry, is_new] = seen.try_emplace(shape.name(), Seen{shapes.moves.size()});
      is_new ? shapes.moves.push_back(shape) : void(shapes.moves[entry->second.place].count += shape.count);
      continue;
    }
    MatmulShape shape = read_matmul(row);
    const auto [entry, is_new] = seen.try_emplace(shape.name(), Seen{shapes.matmuls.size()});
    if (is_new) shapes.matmuls.emplace_back().count = 0;
    MatmulShape& kept = shapes.matmuls[entry->second.place];
    const double total = kept.count + shape.count;
    const double count =
        entry->second.counts[{shape.batch, shape.lhs_stride, shape.rhs_stride, shape.out_stride}] +=
        shape.count;
    if (count > entry->second.most) kept = shape;
    entry->second.most = std::max(entry->second.most, count);
    kept.count = total;
  }
  if (seen.empty())
    throw gen::InputError(fmt::format("{}:{}:1: error: there is no shape below the header", path, line));
  return shapes;
}

}  // namespace tilewright::tuning
