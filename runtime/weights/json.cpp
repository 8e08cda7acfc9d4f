#include "weights/json.h"

#include <algorithm>
#include <charconv>

namespace tilewright::detail {
namespace {

char* put_utf8(char* out, std::uint32_t code) {
  const int following = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr std::uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  *out++ = static_cast<char>(kLeads[following] | code >> 6 * following);
  for (int i = following; i-- > 0;) *out++ = static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
  return out;
}

}  // namespace

void JsonReader::fail(const char* expected) {
  if (expected_ == nullptr) expected_ = expected;
  end_ = at_;
}

void JsonReader::skip_space() {
  while (at_ != end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
}

bool JsonReader::accept(std::string_view token) {
  skip_space();
  if (end_ - at_ < std::ssize(token) || !std::equal(token.begin(), token.end(), at_)) return false;
  at_ += token.size();
  return true;
}

void JsonReader::expect(const char* token) {
  if (!accept(token)) fail(token);
}

void JsonReader::expect_end() {
  skip_space();
  if (at_ != end_) fail("the end");
}

std::int64_t JsonReader::number() {
  skip_space();
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(at_, end_, value);
  if (error != std::errc() || *at_ == '-') {
    fail("a whole number from 0 to 2^63 - 1");
    return 0;
  }
  at_ += end - at_;
  return value;
}

bool JsonReader::skip_any_of(std::string_view characters) {
  const bool found = at_ != end_ && characters.find(*at_) != std::string_view::npos;
  if (found) ++at_;
  return found;
}

void JsonReader::skip_digits() {
  const char* first = at_;
  while (skip_any_of("0123456789")) continue;
  if (at_ == first) fail("a value");
}

void JsonReader::skip_value(int depth) {
  // As in the format's own reader.
  constexpr int kMaxDepth = 128;
  if (depth == kMaxDepth) return fail("at most 128 levels of nesting");
  if (accept("null") || accept("true") || accept("false")) return;
  const char first = at_ == end_ ? '\0' : *at_;
  if (first == '{') return object([&](std::string_view) { skip_value(depth + 1); });
  if (first == '[') return items("[", "]", [&] { skip_value(depth + 1); });
  if (first == '"') return void(string());
  skip_any_of("-");
  skip_digits();
  if (skip_any_of(".")) skip_digits();
  if (!skip_any_of("eE")) return;
  skip_any_of("+-");
  skip_digits();
}

std::uint32_t JsonReader::code_unit() {
  std::uint32_t unit = 0;
  if (end_ - at_ < 4 || std::from_chars(at_, at_ + 4, unit, 16).ptr != at_ + 4) {
    fail("four hexadecimal digits");
    return 0;
  }
  at_ += 4;
  return unit;
}

/// From just after a backslash. What it writes is never longer than what it has read.
char* JsonReader::unescape(char* out) {
  constexpr std::string_view kLetters = "\"\\/bfnrtu", kMeanings = "\"\\/\b\f\n\r\t";
  const std::size_t letter = at_ == end_ ? std::string_view::npos : kLetters.find(*at_);
  if (letter == std::string_view::npos) {
    fail("an escape");
    return out;
  }
  ++at_;
  if (letter < kMeanings.size()) return put_utf8(out, kMeanings[letter]);
  std::uint32_t code = code_unit();
  if ((code & 0xf800) == 0xd800) {
    const bool paired = code < 0xdc00 && at_ != end_ && *at_ == '\\' && accept("\\u");
    const std::uint32_t low = paired ? code_unit() : 0;
    if ((low & 0xfc00) != 0xdc00) fail("a surrogate pair");
    code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
  }
  return expected_ == nullptr ? put_utf8(out, code) : out;
}

std::string_view JsonReader::string() {
  if (!accept("\"")) fail("a string");
  char* const first = at_;
  char* out = first;
  while (at_ != end_ && *at_ != '"' && static_cast<unsigned char>(*at_) >= ' ') {
    const char next = *at_++;
    if (next == '\\') {
      out = unescape(out);
    } else {
      *out++ = next;
    }
  }
  if (at_ == end_ || *at_ != '"') {
    fail("the end of the string");
    return "";
  }
  ++at_;
  *out = '\0';
  return {first, static_cast<std::size_t>(out - first)};
}

}  // namespace tilewright::detail
