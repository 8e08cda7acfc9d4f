// As much JSON as a safetensors header has: objects, lists, strings and whole numbers. Other values can only
// be skipped. The runtime may not depend on a library for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilewright::detail {

/// Decodes strings in place, and ends each with a null character. After a fault, nothing more is accepted.
class JsonReader {
 public:
  JsonReader(char* text, std::size_t size) : begin_(text), at_(text), end_(text + size) {}

  /// What should have been at position(), or null if all is well.
  const char* expected() const { return expected_; }
  std::size_t position() const { return at_ - begin_; }
  void fail(const char* expected);

  bool accept(std::string_view token);
  void expect(const char* token);
  void expect_end();
  std::string_view string();
  /// From 0 to 2^63 - 1.
  std::int64_t number();
  /// Any value, inside `depth` others that are being skipped.
  void skip_value(int depth = 0);

  /// Calls item() for each item of a list or member of an object.
  template <class Item>
  void items(const char* open, const char* close, const Item& item) {
    expect(open);
    if (expected_ != nullptr || accept(close)) return;
    do {
      item();
    } while (accept(","));
    expect(close);
  }

  /// Calls member(key), which reads the value.
  template <class Member>
  void object(const Member& member) {
    items("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (expected_ == nullptr) member(key);
    });
  }

 private:
  void skip_space();
  bool skip_any_of(std::string_view characters);
  void skip_digits();
  std::uint32_t code_unit();
  char* unescape(char* out);

  char* begin_;
  char* at_;
  char* end_;
  const char* expected_ = nullptr;
};

}  // namespace tilewright::detail
