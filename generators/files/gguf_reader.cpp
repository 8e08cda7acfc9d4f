#include "files/gguf_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <istream>

#include "contract/weights_header.h"
#include "files/input_error.h"

namespace tilewright::gen {
namespace {

using std::int64_t;

/// As in GGUF's specification.
constexpr std::size_t kMaxNameBytes = 65535;
constexpr int kMaxArrayDepth = 16;

/// In the strict sense that JSON readers have: no surrogate, and no longer form than a character needs.
bool is_utf8(std::string_view text) {
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    char32_t code = lead & 0x7f >> length;
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    if (code < kLeast[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return false;
  }
  return true;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

/// A float has the fewest digits that give it back. JSON has no number for a NaN or an infinity.
template <class T>
std::string number_text(GgufReader& reader, bool is_json) {
  const T value = reader.number<T>();
  if constexpr (std::is_floating_point_v<T>) {
    if (is_json && !std::isfinite(value)) return fmt::format("\"{}\"", value);
    // Some readers take -0 for an integer, and so lose its sign.
    if (value == 0 && std::signbit(value)) return "-0.0";
  }
  return fmt::to_string(+value);
}

std::string bool_text(GgufReader& reader, bool /*is_json*/) {
  const int value = reader.number<std::uint8_t>();
  if (value > 1) reader.damaged(fmt::format("a bool is {}", value));
  return value == 1 ? "true" : "false";
}

}  // namespace

struct GgufReader::ValueType {
  std::string_view name;
  int least_bytes;
  /// Null for a string and for an array.
  std::string (*text)(GgufReader& reader, bool is_json) = nullptr;
};

const GgufReader::ValueType& GgufReader::value_type() {
  // A type's number is its place here.
  static constexpr ValueType kTypes[] = {
      {"u8", 1, number_text<std::uint8_t>},
      {"i8", 1, number_text<std::int8_t>},
      {"u16", 2, number_text<std::uint16_t>},
      {"i16", 2, number_text<std::int16_t>},
      {"u32", 4, number_text<std::uint32_t>},
      {"i32", 4, number_text<std::int32_t>},
      {"f32", 4, number_text<float>},
      {"bool", 1, bool_text},
      {"string", 8},
      {"array", 12},
      {"u64", 8, number_text<std::uint64_t>},
      {"i64", 8, number_text<std::int64_t>},
      {"f64", 8, number_text<double>},
  };
  const auto type = number<std::uint32_t>();
  if (type >= std::size(kTypes)) damaged(fmt::format("{} is not a type of value", type));
  return kTypes[type];
}

void GgufReader::refuse(std::string_view why) const {
  throw InputError(fmt::format("{}: error: {}", path_, why));
}

void GgufReader::damaged(std::string_view why) const {
  refuse(fmt::format("it is damaged in {}, before byte {}: {}", subject_, position_, why));
}

void GgufReader::read(char* to, int64_t bytes) {
  if (bytes > size_ - position_)
    refuse(fmt::format("it is truncated: it ends at byte {}, in {}", size_, subject_));
  if (!stream_.read(to, bytes)) refuse("cannot read all of it");
  position_ += bytes;
}

int64_t GgufReader::count(std::string_view things, int least_bytes) {
  const auto found = number<std::uint64_t>();
  if (found > static_cast<std::uint64_t>(size_ - position_) / least_bytes) {
    refuse(fmt::format("it is truncated or damaged: {} has {} {}, but only {} bytes of the file are left",
                       subject_, found, things, size_ - position_));
  }
  return static_cast<int64_t>(found);
}

void GgufReader::check_length(std::size_t more) const {
  if (text_bytes_ + more <= detail::kMaxHeaderBytes) return;
  refuse(fmt::format("with {}, its header would take more than {} bytes as text", subject_,
                     detail::kMaxHeaderBytes));
}

std::string GgufReader::string() {
  const int64_t bytes = count("bytes in a string", 1);
  check_length(bytes);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

std::string GgufReader::name() {
  std::string text = string();
  if (text.size() > kMaxNameBytes) damaged(fmt::format("its name has more than {} bytes", kMaxNameBytes));
  if (!is_utf8(text) || std::ranges::any_of(text, [](unsigned char c) { return c < ' '; }))
    damaged("its name is not text in UTF-8");
  text_bytes_ += text.size();
  return text;
}

void GgufReader::append_string(std::string& text) {
  const std::string bytes = string();
  if (!is_utf8(bytes)) {
    text += fmt::format(R"({{"hex":"{}"}})", to_hex(bytes));
    return;
  }
  text += '"';
  for (const char c : bytes) {
    if (static_cast<unsigned char>(c) < ' ') {
      text += "\\u00" + to_hex({&c, 1});
      check_length(text.size());
    } else {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
    }
  }
  text += '"';
}

std::string GgufReader::append_array(std::string& text, int depth) {
  if (depth > kMaxArrayDepth) damaged(fmt::format("it has more than {} levels of arrays", kMaxArrayDepth));
  const ValueType& type = value_type();
  const int64_t items = count("items", type.least_bytes);
  text += '[';
  for (int64_t i = 0; i < items; ++i) {
    if (i != 0) text += ',';
    if (type.text != nullptr) {
      text += type.text(*this, true);
    } else if (type.name == "string") {
      append_string(text);
    } else {
      append_array(text, depth + 1);
    }
    check_length(text.size());
  }
  text += ']';
  return fmt::format("{}[]", type.name);
}

GgufValue GgufReader::value() {
  const ValueType& type = value_type();
  GgufValue result = {std::string(type.name), ""};
  if (type.text != nullptr) {
    result.text = type.text(*this, false);
  } else if (type.name == "array") {
    result.type = append_array(result.text, 1);
  } else {
    result.text = string();
    // A null character would end the value early for an app in C.
    if (!is_utf8(result.text) || result.text.find('\0') != std::string::npos)
      result = {"hex", to_hex(result.text)};
  }
  text_bytes_ += result.text.size();
  check_length(0);
  return result;
}

}  // namespace tilewright::gen
