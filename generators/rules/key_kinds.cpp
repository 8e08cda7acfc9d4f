#include "rules/key_kinds.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "contract/matmul_rule.h"

namespace tilewright::gen::schema {
namespace {

using std::int64_t;
using Type = Kind::Type;

std::optional<Value> read_numbers(const Kind& kind, const Section& table, std::string_view name) {
  std::optional<Numbers> numbers;
  if (kind.type == Type::numbers) {
    numbers = table.integers(name, kind.least, kind.most);
  } else if (const auto number = table.integer(name, kind.least, kind.most)) {
    numbers = Numbers{*number};
  }
  if (!numbers) return std::nullopt;
  const std::string fault = kind.check != nullptr ? kind.check(name, *numbers) : "";
  if (!fault.empty()) table.place(name).fail(fault);
  return Value(numbers->begin(), numbers->end());
}

std::optional<Value> read_range(const Kind& kind, const Section& table, std::string_view name) {
  if (!table.is_list(name)) {
    const auto size = table.integer(name, kind.least, kind.most);
    return size ? std::optional(Value{*size, *size}) : std::nullopt;
  }
  const Numbers ends = *table.integers(name, kind.least, kind.most);
  if (ends.empty() || ends.size() > 2) {
    table.place(name).fail(fmt::format("{} takes a size, [least, most] or [least]", name));
  }
  if (ends.front() > ends.back()) {
    table.place(name).fail(
        fmt::format("{} takes [least, most], but {} is more than {}", name, ends[0], ends[1]));
  }
  return Value{ends.front(), ends.size() == 2 ? ends.back() : kind.most};
}

std::optional<Value> read_words(const Kind& kind, const Section& table, std::string_view name) {
  const bool is_list = kind.type == Type::words;
  std::optional<std::vector<std::string>> words;
  if (is_list) {
    words = table.texts(name);
  } else if (const auto word = table.text(name)) {
    words = std::vector{*word};
  }
  if (!words) return std::nullopt;
  Value value;
  for (const std::string& word : *words) {
    const auto found =
        std::ranges::find(kind.words, kind.ignores_case ? to_lower(word) : word, &Word::spelling);
    if (found == kind.words.end()) {
      table.place(name).fail(
          fmt::format(R"({} {} "{}"{})", name, is_list ? "has" : "is", word, kind.refusal));
    }
    value.emplace_back(found->spelling);
  }
  return value;
}

std::string spell_item(const Item& item) {
  if (const auto* number = std::get_if<int64_t>(&item)) return std::to_string(*number);
  std::string quoted = "\"";
  for (const unsigned char c : std::get<std::string>(item)) {
    const bool needs_escape = c < ' ' || c == '"' || c == '\\' || c == 0x7f;
    quoted += needs_escape ? fmt::format("\\u{:04x}", c) : std::string(1, static_cast<char>(c));
  }
  return quoted + '"';
}

std::string spell_list(const Value& value) {
  std::vector<std::string> items;
  for (const Item& item : value) items.push_back(spell_item(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

std::optional<Value> Kind::read(const Section& table, std::string_view name) const {
  switch (type) {
    case Type::flag:
      if (const auto flag = table.flag(name)) return Value{int64_t{*flag}};
      break;
    case Type::text:
      if (const auto text = table.text(name)) return Value{*text};
      break;
    case Type::number:
    case Type::numbers: return read_numbers(*this, table, name);
    case Type::range: return read_range(*this, table, name);
    case Type::word:
    case Type::words: return read_words(*this, table, name);
  }
  return std::nullopt;
}

std::string Kind::spell(const Value& value) const {
  if (type == Type::flag) return std::get<int64_t>(value[0]) != 0 ? "true" : "false";
  if (type == Type::range) {
    if (value[0] == value[1]) return spell_item(value[0]);
    return spell_list(value[1] == Item(most) ? Value{value[0]} : value);
  }
  return type == Type::numbers || value.size() != 1 ? spell_list(value) : spell_item(value[0]);
}

const Word& Kind::word_spelt(std::string_view spelling) const {
  const auto found = std::ranges::find(words, spelling, &Word::spelling);
  if (found == words.end())
    throw std::logic_error(fmt::format("{} is not among {}", spelling, listed(words)));
  return *found;
}

const Word& Kind::word_numbered(int64_t number) const {
  const auto found = std::ranges::find(words, number, &Word::number);
  if (found == words.end()) throw std::logic_error(fmt::format("none of {} is {}", listed(words), number));
  return *found;
}

Kind flag() { return {.type = Type::flag, .most = 1}; }
Kind number(int64_t least, int64_t most, Check check) { return {Type::number, least, most, check}; }
Kind numbers(int64_t least, int64_t most, Check check) { return {Type::numbers, least, most, check}; }
Kind size_range() { return {.type = Type::range, .most = INT64_MAX}; }
Kind text() { return {.type = Type::text}; }

Kind one_of(std::vector<Word> words) {
  return {.type = Type::word, .words = words, .refusal = " but must be one of " + listed(words)};
}

Kind any_of(std::vector<Word> words, std::string refusal) {
  return {.type = Type::words, .words = std::move(words), .refusal = std::move(refusal)};
}

Kind pack_level() { return one_of(numbered(detail::kPackLevelNames)); }

Kind instruction_sets() {
  std::vector<Word> words;
  for (const detail::IsaRow& row : detail::kIsas) words.push_back({row.name, static_cast<int64_t>(row.isa)});
  return any_of(words, ", which is not an instruction set. They are " + listed(words));
}

Kind cpu_families() {
  std::vector<Word> words = numbered(detail::kCpuNames);
  std::erase_if(words, [](const Word& word) { return word.spelling == name_of(detail::Cpu::other); });
  return any_of(words, ", but takes " + listed(words));
}

std::vector<Word> numbered(std::span<const char* const> spellings) {
  std::vector<Word> words;
  for (const char* spelling : spellings) words.push_back({spelling, std::ssize(words)});
  return words;
}

std::string listed(const std::vector<Word>& words, std::string_view last_separator) {
  std::string list;
  for (const Word& word : words) {
    if (!list.empty()) list += &word == &words.back() ? last_separator : ", ";
    list += word.spelling;
  }
  return list;
}

}  // namespace tilewright::gen::schema
