// The kinds of value that a key of a schedule may take. A kind knows how to read its values, how to refuse a
// wrong one, and how to spell one in TOML. Reading what was spelt gives the same value again.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rules/section.h"

namespace tilewright::gen::schema {

/// A number or a string. A flag is the number 0 or 1.
using Item = std::variant<std::int64_t, std::string>;
/// The items of a list, or just one item if the kind is no list.
using Value = std::vector<Item>;
using Numbers = std::vector<std::int64_t>;

/// A string that a key takes, and the enumerator that it stands for, if there is one.
struct Word {
  std::string spelling;
  std::int64_t number = 0;
};

/// Says what is wrong with numbers that are each in range, or returns an empty string. `name` is the key's.
using Check = std::string (*)(std::string_view name, const Numbers& numbers);

struct Kind {
  enum class Type : std::uint8_t {
    flag,
    number,
    numbers,
    range,  // two items, the least and the most; written as a size, [least, most] or [least]
    word,
    words,  // a list of one may be written without its brackets
    text,
  };

  Type type;

  // For numbers.
  std::int64_t least = 0;
  std::int64_t most = 0;
  Check check = nullptr;

  // For words.
  std::vector<Word> words = {};
  /// The end of the message that quotes a word which is not one of them.
  std::string refusal = {};
  bool ignores_case = true;

  /// Nothing if `table` has no such key. Throws ScheduleError for a value that is not of this kind.
  std::optional<Value> read(const Section& table, std::string_view name) const;
  std::string spell(const Value& value) const;

  /// Both throw std::logic_error if there is no such word.
  const Word& word_spelt(std::string_view spelling) const;
  const Word& word_numbered(std::int64_t number) const;
};

Kind flag();
Kind number(std::int64_t least, std::int64_t most, Check check = nullptr);
Kind numbers(std::int64_t least, std::int64_t most, Check check = nullptr);
Kind size_range();
Kind text();
Kind one_of(std::vector<Word> words);
Kind any_of(std::vector<Word> words, std::string refusal);

// Kinds that several kinds of rule share.
Kind pack_level();
Kind instruction_sets();
Kind cpu_families();

/// Each word has the number of its place.
std::vector<Word> numbered(std::span<const char* const> spellings);

/// As in "a, b, c", or with another separator before the last.
std::string listed(const std::vector<Word>& words, std::string_view last_separator = ", ");

}  // namespace tilewright::gen::schema
