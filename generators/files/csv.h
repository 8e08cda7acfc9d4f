// Reads a table from a CSV file as people and spreadsheets save one.
//
// The header is the first line that names the required columns, so a title may stand above it. Its separator,
// which is a comma, a semicolon, a tab or a bar, holds for the whole file. Names are matched whatever their
// order and letter case. Empty rows, rows that start with #, repeats of the header and rows of totals are
// passed over. Every refusal is an InputError that gives the file and the line.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen {

/// Names are in lower case, with _ where a file may also have a space or a hyphen.
struct CsvColumns {
  /// The columns that are read. A file may have each at most once, and any others.
  std::vector<std::string> names;
  /// What else a file may call some of them.
  std::map<std::string, std::string> other_names = {};
  /// The header has at least one name from each of these lists.
  std::vector<std::vector<std::string>> required;
};

/// It borrows the header from its reader.
struct CsvRow {
  /// Empty where the row or the header lacks the column.
  std::string text(std::string_view name) const;
  /// The same in lower case.
  std::string word(std::string_view name) const;
  /// An empty cell gives `otherwise`, if there is one.
  std::int64_t number(std::string_view name, std::int64_t least, std::int64_t most,
                      std::optional<std::int64_t> otherwise = {}) const;
  /// The least and the most of a range such as 1-512, or one number twice.
  std::array<std::int64_t, 2> range(std::string_view name, std::int64_t least, std::int64_t most) const;
  /// The place of the word among `choices`. An empty cell gives 0.
  std::size_t choice(std::string_view name, std::span<const char* const> choices) const;

  [[noreturn]] void fail(std::string_view reason) const;
  /// Fails with "NAME is "..." but must be WANTED".
  [[noreturn]] void refuse(std::string_view name, std::string_view wanted) const;

  std::span<const std::string> header;
  std::vector<std::string> cells;
  std::string place;  // "file:line:1"
};

class CsvReader {
 public:
  /// Reads up to the header. It borrows `text`.
  CsvReader(std::string_view text, std::string path, CsvColumns columns);

  bool has(std::string_view name) const;
  /// Nothing at the end of the file.
  std::optional<CsvRow> next_row();
  /// Of the line that would be read next, as "file:line:1".
  std::string place() const;

 private:
  bool try_header(std::string_view line);
  std::vector<std::string> as_names(std::vector<std::string> cells) const;

  std::string_view rest_;
  std::string path_;
  CsvColumns columns_;
  std::vector<std::string> header_;
  char separator_ = ',';
  int line_ = 1;
};

/// A spreadsheet may write 64 as 64.0, 64,00 or 6.4E+01. Nothing for 64,000, which could be thousands, or for
/// 1.02E+03, which has lost a digit.
std::optional<std::int64_t> whole_number(std::string_view digits);

}  // namespace tilewright::gen
