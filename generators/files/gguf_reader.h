// Reads the numbers, strings and values that a GGUF header is made of.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "files/gguf.h"

namespace tilewright::gen {

/// It trusts no count until it has checked that the file is long enough. Each function throws InputError.
class GgufReader {
 public:
  GgufReader(std::istream& stream, std::int64_t size, std::string path)
      : stream_(stream), size_(size), path_(std::move(path)) {}

  std::int64_t position() const { return position_; }
  /// Says what is read next, such as "tensor 'a'", for messages.
  void now_reading(std::string subject) { subject_ = std::move(subject); }

  template <class T>
  T number() {
    T value = {};
    read(reinterpret_cast<char*>(&value), sizeof value);  // every build machine is little-endian
    return value;
  }
  /// The number of some `things` that follow, each of which takes at least `least_bytes`.
  std::int64_t count(std::string_view things, int least_bytes);
  /// A key, or the name of a tensor.
  std::string name();
  /// A type, and then a value of it.
  GgufValue value();

  [[noreturn]] void refuse(std::string_view why) const;
  /// Refuses the file for a fault in what is being read.
  [[noreturn]] void damaged(std::string_view why) const;

 private:
  struct ValueType;

  void read(char* to, std::int64_t bytes);
  std::string string();
  const ValueType& value_type();
  /// These add JSON to `text`. The first returns the array's type.
  std::string append_array(std::string& text, int depth);
  void append_string(std::string& text);
  void check_length(std::size_t more) const;

  std::istream& stream_;
  std::int64_t size_;
  std::string path_;
  std::int64_t position_ = 0;
  std::string subject_;
  std::size_t text_bytes_ = 0;  // of the values so far
};

}  // namespace tilewright::gen
