#include "program/mlir/text/scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "program/limits.h"

namespace tilewright::gen::mlir {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool in_word(char c) { return starts_word(c) || is_digit(c) || c == '$' || c == '.'; }

char closer_of(char c) { return c == '(' ? ')' : c == '[' ? ']' : c == '{' ? '}' : c == '<' ? '>' : '\0'; }

}  // namespace

bool in_name(char c) { return in_word(c) || c == '-'; }

bool is_word(std::string_view text) {
  return !text.empty() && starts_word(text[0]) && std::ranges::all_of(text, in_word);
}

bool is_value_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit(text[0]) ? is_digit : in_name);
}

Offset Scanner::here() {
  while (at_ < text_.size()) {
    const char c = text_[at_];
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') {
      ++at_;
    } else if (c == '/' && text_.substr(at_, 2) == "//") {
      at_ = std::min(text_.find('\n', at_), text_.size());
    } else {
      break;
    }
  }
  return at_;
}

char Scanner::peek() { return at_end() ? '\0' : text_[at_]; }

void Scanner::fail_expecting(std::string_view what) {
  fail(fmt::format("expected {}{}", what, at_end() ? ", but the file ends here" : ""));
}

bool Scanner::accept(std::string_view punctuation) {
  if (!next_is(punctuation)) return false;
  at_ += punctuation.size();
  return true;
}

void Scanner::expect(std::string_view punctuation) {
  if (!accept(punctuation)) fail_expecting(fmt::format("'{}'", punctuation));
}

bool Scanner::accept_word(std::string_view word) { return peek_word() == word && accept(word); }

void Scanner::expect_word(std::string_view word) {
  if (!accept_word(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const Offset start = at_;
  while (at_ < text_.size() && belongs(text_[at_])) ++at_;
  return text_.substr(start, at_ - start);
}

std::string_view Scanner::peek_word() {
  if (!starts_word(peek())) return {};
  return Scanner(*this).take_while(in_word);
}

std::string_view Scanner::word() {
  if (!starts_word(peek())) fail_expecting("a name");
  return take_while(in_word);
}

std::string_view Scanner::name_after(char sigil) {
  expect({&sigil, 1});
  if (sigil == '@' && text_.substr(at_, 1) == "\"") return string();
  const std::string_view name = take_while(sigil == '@' || sigil == '!' ? in_word : in_name);
  if (name.empty()) fail_expecting(fmt::format("a name after '{}'", sigil));
  return name;
}

std::string_view Scanner::string() {
  const Offset open = here();
  expect("\"");
  for (; at_ < text_.size() && text_[at_] != '\n'; ++at_) {
    if (text_[at_] == '"') return text_.substr(open + 1, at_++ - open - 1);
    if (text_[at_] == '\\') ++at_;
  }
  source_->fail(open, "this string is not closed");
}

std::string_view Scanner::key() { return peek() == '"' ? string() : word(); }

std::string_view Scanner::number() {
  const Offset start = here();
  const auto skip_one_of = [this](std::string_view characters) {
    const bool found = at_ < text_.size() && characters.find(text_[at_]) != std::string_view::npos;
    at_ += found ? 1 : 0;
    return found;
  };
  skip_one_of("-");
  if (take_while(is_digit).empty()) source_->fail(start, "expected a number");
  if (skip_one_of("x")) {
    take_while([](char c) { return hex_digit(c) >= 0; });
  } else if (skip_one_of(".")) {
    take_while(is_digit);
    if (skip_one_of("eE")) {
      skip_one_of("+-");
      take_while(is_digit);
    }
  }
  return text_.substr(start, at_ - start);
}

std::int64_t Scanner::integer() {
  const Offset start = here();
  std::string_view digits = number();
  const bool is_negative = digits.starts_with('-');
  digits.remove_prefix(is_negative ? 1 : 0);
  const bool is_hex = digits.starts_with("0x");
  digits.remove_prefix(is_hex ? 2 : 0);
  std::uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude, is_hex ? 16 : 10);
  if (end != digits.end() || digits.empty()) source_->fail(start, "expected an integer");
  const auto largest = std::uint64_t{std::numeric_limits<std::int64_t>::max()} + (is_negative ? 1 : 0);
  if (error != std::errc() || magnitude > largest)
    source_->fail(start, "this integer does not fit in 64 bits");
  return static_cast<std::int64_t>(is_negative ? 0 - magnitude : magnitude);
}

std::int64_t Scanner::extent() {
  const Offset start = here();
  const std::string_view digits = take_while(is_digit);
  std::int64_t value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) {
    source_->fail(start, "expected an extent that fits in 64 bits");
  }
  return value;
}

void Scanner::skip_brackets() {
  const Offset open = here();
  if (closer_of(peek()) == '\0') fail_expecting("an opening bracket");
  std::string closers;
  do {
    if (at_end()) source_->fail(open, "this bracket is not closed");
    const char c = text_[at_];
    // Inside other brackets, < and > may be comparisons, and there they need no matching.
    const bool angles_count = closers.empty() || closers.back() == '>';
    if (c == '"') {
      string();
      continue;
    }
    if (c == '-' && accept("->")) continue;
    if (closer_of(c) != '\0' && (c != '<' || angles_count)) {
      // A region costs two brackets in the generic syntax, and the operations in it some more.
      if (closers.size() == 4 * kMaxNesting) fail("brackets are nested too deeply");
      closers += closer_of(c);
    } else if (c == closers.back()) {
      closers.pop_back();
    } else if (c == ')' || c == ']' || c == '}') {
      fail_expecting(fmt::format("'{}'", closers.back()));
    }
    ++at_;
  } while (!closers.empty());
}

void Scanner::skip_untyped_term() {
  const char c = peek();
  if (c == '"') {
    string();
  } else if (c == '-' || is_digit(c)) {
    number();
  } else if (c == '@') {
    do {
      name_after('@');
    } while (accept("::"));
  } else if (closer_of(c) != '\0') {
    skip_brackets();
  } else {
    const std::string_view name = c == '#' || c == '!' ? name_after(c) : word();
    if (name == "loc" || name == "distinct") skip_brackets();
    if (peek() == '<') skip_brackets();
  }
}

void Scanner::skip_term() {
  do {
    skip_untyped_term();
  } while (accept("->") || accept(":"));
}

void Scanner::skip_location() {
  if (accept_word("loc")) skip_brackets();
}

int hex_digit(char c) {
  if (is_digit(c)) return c - '0';
  const int letter = (c | 0x20) - 'a';
  return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

std::string unescape(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      result += text[i];
    } else if (i + 2 < text.size() && hex_digit(text[i + 1]) >= 0 && hex_digit(text[i + 2]) >= 0) {
      result += static_cast<char>(hex_digit(text[i + 1]) * 16 + hex_digit(text[i + 2]));
      i += 2;
    } else {
      const char escaped = text[++i];
      result += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped;
    }
  }
  return result;
}

}  // namespace tilewright::gen::mlir
