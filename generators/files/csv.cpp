#include "files/csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <regex>

#include "files/input_error.h"
#include "files/text.h"

namespace tilewright::gen {
namespace {

using std::int64_t;
using Cells = std::vector<std::string>;

/// Takes one row from `text`. A quoted cell may span lines. No cells means that one is never closed.
Cells take_row(std::string_view& text, char separator, int& line) {
  constexpr std::size_t kUsualCells = 8;
  Cells cells;
  cells.reserve(kUsualCells);
  cells.emplace_back();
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

/// A spreadsheet writes a formula that failed as #VALUE!, #NAME? or #N/A. That is a bad cell, not a comment.
bool is_comment(const std::string& cell) {
  if (!cell.starts_with('#')) return false;
  const bool is_failure = cell.find(' ') == std::string::npos && to_lower(cell) != cell &&
                          (cell.ends_with('!') || cell.ends_with('?') || cell == "#N/A");
  return !is_failure;
}

/// The two ends of what is spelt as a range, in lower case. Either may be empty.
std::optional<std::array<std::string, 2>> ends_of_range(const std::string& word) {
  static const std::regex schedules(R"(\[ *(\d*) *[,;] *(\d*) *\])");
  static const std::regex typed(R"((\d*) *(?:-+|–|—|−|\.\.[.=]?|…|:|~|to) *(\d*))");
  std::smatch ends;
  if (!std::regex_match(word, ends, schedules) && !std::regex_match(word, ends, typed)) return std::nullopt;
  return std::array{ends.str(1), ends.str(2)};
}

/// Why a cell that may have been meant as a range is none. Empty if it does not look like one.
const char* fault_of_range(const std::string& word) {
  static const std::pair<std::regex, const char*> faults[] = {
      {std::regex(R"(.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*|\d+/\d+.*|\d+-\d+-\d{4}|)"
                  R"(\d{4}-\d\d-\d\d.*|(0\d:\d+|\d+:0\d|\d+:\d\d:00)( [ap]m)?)"),
       "a spreadsheet may have made a date or a time of it, which it does not do to 1..512"},
      {std::regex(R"(\d+( *(-|:|\.\.) *\d+){2,}|.*\b(step|by)\b.*)"), "a range has two ends, and no step"},
      {std::regex(R"(\d+ *(\+|-|\.\.\.?|:)|(\.\.|:|[<>]=?|up to) *\d+|\[\d+\])"),
       "a range needs both of its ends"},
      {std::regex(R"((range)?[\[(] *\d+ *[,;] *\d+ *[\])]|\d+\.\.<\d+)"),
       "it is unclear whether the ends are included"}};
  for (const auto& [pattern, fault] : faults) {
    if (std::regex_match(word, pattern)) return fault;
  }
  return "";
}

/// As in "m, n and k".
std::string list_of_required(const CsvColumns& columns) {
  std::string list;
  for (const Cells& choices : columns.required)
    list += (list.empty() ? "" : &choices == &columns.required.back() ? " and " : ", ") + choices.front();
  return list;
}

}  // namespace

std::optional<int64_t> whole_number(std::string_view digits) {
  const std::size_t power = digits.find("E+");
  if (power == 1 || (power != std::string_view::npos && power > 2 && digits[1] == '.')) {
    const std::string all = digits[0] + std::string(digits.substr(2, power == 1 ? 0 : power - 2));
    const auto length = static_cast<std::size_t>(whole_number(digits.substr(power + 2, 2)).value_or(99)) + 1;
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

std::string CsvRow::text(std::string_view name) const {
  const auto column = static_cast<std::size_t>(std::ranges::find(header, name) - header.begin());
  return column < std::min(header.size(), cells.size()) ? cells[column] : "";
}

std::string CsvRow::word(std::string_view name) const { return to_lower(text(name)); }

int64_t CsvRow::number(std::string_view name, int64_t least, int64_t most,
                       std::optional<int64_t> otherwise) const {
  const std::string digits = text(name);
  if (digits.empty() && otherwise) return *otherwise;
  const std::optional<int64_t> value = whole_number(digits);
  if (!value || *value < least || *value > most)
    refuse(name, fmt::format("a whole number from {} to {}, in digits alone", least, most));
  return *value;
}

std::array<int64_t, 2> CsvRow::range(std::string_view name, int64_t least, int64_t most) const {
  const auto fits = [&](std::optional<int64_t> value) { return value && least <= *value && *value <= most; };
  if (const std::optional<int64_t> size = whole_number(text(name)); fits(size)) return {*size, *size};
  // A regular expression may recurse for each character.
  constexpr std::size_t kLongestRange = 64;
  const std::string spelling = text(name).size() <= kLongestRange ? word(name) : "";
  const auto ends = ends_of_range(spelling).value_or(std::array<std::string, 2>());
  const std::optional<int64_t> first = whole_number(ends[0]);
  const std::optional<int64_t> last = whole_number(ends[1]);
  const bool is_range = fits(first) && fits(last) && !ends[0].starts_with('0') && !ends[1].starts_with('0');
  if (is_range && *first <= *last) return {*first, *last};
  std::string fault = fault_of_range(spelling);
  if (fault.empty() && is_range) fault = "the smaller end comes first";
  refuse(name, fmt::format("a whole number from {} to {}, in digits alone, or a range such as 1..512{}{}",
                           least, most, fault.empty() ? "" : ": ", fault));
}

std::size_t CsvRow::choice(std::string_view name, std::span<const char* const> choices) const {
  const auto found = std::ranges::find(choices, word(name));
  if (found == choices.end() && !text(name).empty())
    refuse(name, fmt::format("one of {}", fmt::join(choices, ", ")));
  return found == choices.end() ? 0 : found - choices.begin();
}

void CsvRow::fail(std::string_view reason) const {
  throw InputError(fmt::format("{}: error: {}", place, reason));
}

void CsvRow::refuse(std::string_view name, std::string_view wanted) const {
  fail(fmt::format(R"({} is "{}" but must be {})", name, text(name).substr(0, 40), wanted));
}

CsvReader::CsvReader(std::string_view text, std::string path, CsvColumns columns)
    : rest_(text), path_(std::move(path)), columns_(std::move(columns)) {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  for (bool has_header = false; !has_header; ++line_) {
    if (rest_.empty()) {
      throw InputError(fmt::format(
          "{}:1:1: error: no line names all of the columns {}; add such a header, and save the file as UTF-8",
          path_, list_of_required(columns_)));
    }
    const std::string_view line = rest_.substr(0, rest_.find_first_of("\r\n"));
    rest_.remove_prefix(line.size());
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest_.size(), 1));
    has_header = try_header(line);
  }
}

bool CsvReader::try_header(std::string_view line) {
  const auto has_one_of = [&](const Cells& choices) {
    return std::ranges::find_first_of(header_, choices) != header_.end();
  };
  for (const char separator : {',', ';', '\t', '|'}) {
    std::string_view rest = line;
    int unused = 0;
    header_ = as_names(take_row(rest, separator, unused));
    if (!std::ranges::all_of(columns_.required, has_one_of)) continue;
    for (const std::string& name : columns_.names) {
      if (std::ranges::count(header_, name) > 1)
        throw InputError(fmt::format("{}: error: there are two columns named {}", place(), name));
    }
    separator_ = separator;
    return true;
  }
  return false;
}

Cells CsvReader::as_names(Cells cells) const {
  for (std::string& cell : cells) {
    cell = to_lower(cell);
    std::ranges::replace_if(cell, [](char c) { return c == ' ' || c == '-'; }, '_');
    if (const auto other = columns_.other_names.find(cell); other != columns_.other_names.end())
      cell = other->second;
  }
  return cells;
}

bool CsvReader::has(std::string_view name) const { return std::ranges::count(header_, name) != 0; }

std::string CsvReader::place() const { return fmt::format("{}:{}:1", path_, line_); }

std::optional<CsvRow> CsvReader::next_row() {
  while (!rest_.empty()) {
    CsvRow row = {header_, {}, place()};
    row.cells = take_row(rest_, separator_, line_);
    if (row.cells.empty()) row.fail("a quoted cell is never closed");
    // Files that were joined repeat their header, and a spreadsheet may end in its sums.
    if (!whole_number(row.cells[0])) {
      const Cells words = as_names(row.cells);
      if (words == header_ || words[0] == "total" || words[0] == "totals") continue;
    }
    if (std::ranges::all_of(row.cells, &std::string::empty) || is_comment(row.cells[0])) continue;
    if (!std::ranges::all_of(row.cells | std::views::drop(header_.size()), &std::string::empty))
      row.fail("the row has more cells than the header");
    return row;
  }
  return std::nullopt;
}

}  // namespace tilewright::gen
