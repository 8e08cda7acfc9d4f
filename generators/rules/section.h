// One table of a schedule file, read key by key. Every complaint carries its file, line and column.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "files/text.h"

namespace tilewright::gen {

/// what() reads "file:line:column: error: reason".
class ScheduleError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A place in a schedule file.
struct SourcePlace {
  std::string file;
  int line = 1;
  int column = 1;

  [[noreturn]] void fail(std::string_view reason) const;
};

/// The readers return nothing for an absent key, and throw ScheduleError for a value of the wrong kind.
class Section {
 public:
  /// The top of a TOML document. `file` is the name that errors give.
  static Section parse(std::string_view text, const std::string& file);

  /// Where the value of `key` is, or this table if it has none.
  SourcePlace place(std::string_view key = {}) const;

  /// Whether both come from one reading of one file.
  bool has_same_document(const Section& other) const;

  /// Refuses any other key, so that a misspelt one is never ignored.
  void allow_only(const std::vector<std::string_view>& keys) const;

  bool is_list(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::int64_t> integer(std::string_view key, std::int64_t least, std::int64_t most) const;
  std::optional<std::vector<std::int64_t>> integers(std::string_view key, std::int64_t least,
                                                    std::int64_t most) const;
  std::optional<std::string> text(std::string_view key) const;
  /// A list of strings, or one string.
  std::optional<std::vector<std::string>> texts(std::string_view key) const;
  std::optional<Section> table(std::string_view key) const;
  /// The [[key]] tables, in file order.
  std::vector<Section> tables(std::string_view key) const;

 private:
  struct Node;
  explicit Section(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  std::shared_ptr<const Node> node_;
};

}  // namespace tilewright::gen
