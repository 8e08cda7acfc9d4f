// A cursor over MLIR text. There is no token stream, because what a token is depends on where it stands:
// `0x4` is a number in an attribute and two extents in a type.
//
// Every method first skips white space and comments. Those named `accept` consume their text only if it is
// next; the others fail with a located error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "program/mlir/text/source.h"

namespace tilewright::gen::mlir {

class Scanner {
 public:
  Scanner(const Source& source, Offset at) : source_(&source), text_(source.contents()), at_(at) {}

  // Where the next token starts.
  Offset here();
  // Its first character, or 0 at the end.
  char peek();
  bool at_end() { return here() == text_.size(); }
  bool next_is(std::string_view text) { return text_.substr(here()).starts_with(text); }

  bool accept(std::string_view punctuation);
  void expect(std::string_view punctuation);
  bool accept_word(std::string_view word);
  void expect_word(std::string_view word);

  // The bare identifier that is next, or nothing.
  std::string_view peek_word();
  std::string_view word();
  // What follows a sigil, as in %0, ^bb0, #map or @"a name".
  std::string_view name_after(char sigil);
  // The text between the quotes, with its escapes as written.
  std::string_view string();
  // A word or a string.
  std::string_view key();
  // The text of an integer or a float, with its sign.
  std::string_view number();
  std::int64_t integer();
  // Decimal digits alone, as in a shape.
  std::int64_t extent();

  // Calls `item` for each entry of a comma-separated list in brackets.
  template <typename Item>
  void list(std::string_view open, std::string_view close, Item item) {
    expect(open);
    if (accept(close)) return;
    do {
      item();
    } while (accept(","));
    expect(close);
  }

  // Skips from an opening bracket to the one that closes it, whatever is inside.
  void skip_brackets();
  // Skips one attribute or type of any dialect.
  void skip_term();
  // The same, but stops before a `: type` or a `-> type`.
  void skip_untyped_term();
  void skip_location();

  [[noreturn]] void fail(std::string_view message) { source_->fail(here(), message); }
  [[noreturn]] void fail_expecting(std::string_view what);
  const Source& source() const { return *source_; }

 private:
  std::string_view take_while(bool (*belongs)(char));

  const Source* source_;
  std::string_view text_;
  Offset at_;
};

// Whether `c` may be part of a value's name.
bool in_name(char c);
// Whether `text` needs no quotes after an @.
bool is_word(std::string_view text);
// Whether MLIR allows `text` after a %. A name that starts with a digit has only digits.
bool is_value_name(std::string_view text);

// Resolves the escapes of a string literal.
std::string unescape(std::string_view text);
// The value of a hexadecimal digit, or -1.
int hex_digit(char c);

}  // namespace tilewright::gen::mlir
