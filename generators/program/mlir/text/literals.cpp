// Reads constants: scalars, and dense tensors as splats, nested lists, hex strings and resources.
#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

#include "program/mlir/text/attributes.h"

namespace tilewright::gen::mlir {
namespace {

std::uint64_t read_bits(Scanner& in, Element type) {
  const Offset at = in.here();
  const auto fail = [&](std::string_view why) {
    in.source().fail(at, fmt::format(fmt::runtime(why), name_of(type)));
  };
  if (const bool is_true = in.accept_word("true"); is_true || in.accept_word("false")) {
    if (type != Element::i1) fail("true and false are not values of {}");
    return is_true ? 1 : 0;
  }
  const std::string_view text = in.number();
  const bool is_negative = text.starts_with('-');
  std::string_view digits = text.substr(is_negative ? 1 : 0);
  const bool is_hex = digits.starts_with("0x");
  if (is_float(type) && !is_hex) {
    double value = 0;
    // Out of range, from_chars leaves the value alone, where strtod gives the infinity or the zero.
    if (std::from_chars(text.begin(), text.end(), value).ec != std::errc()) {
      value = std::strtod(std::string(text).c_str(), nullptr);
    }
    return encode_float(value, type);
  }
  if (is_float(type) && is_negative) fail("the bits of an {} take no minus sign");
  digits.remove_prefix(is_hex ? 2 : 0);
  std::uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude, is_hex ? 16 : 10);
  if (end != digits.end() || digits.empty()) fail("expected an integer for {}");
  // Integers have no sign, so both 255 and -128 are values of i8.
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits_of(type));
  if (error != std::errc() || magnitude > (is_negative ? mask / 2 + 1 : mask))
    fail("this value does not fit in {}");
  return (is_negative ? 0 - magnitude : magnitude) & mask;
}

void append_element(Scanner& in, Literal& literal) {
  const std::uint64_t bits = read_bits(in, literal.type.element);
  literal.bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(literal.type.element));
}

void append_nested(Scanner& in, Literal& literal, std::size_t dimension) {
  if (dimension == literal.type.extents.size()) return append_element(in, literal);
  const Offset at = in.here();
  std::int64_t count = 0;
  in.list("[", "]", [&] {
    append_nested(in, literal, dimension + 1);
    ++count;
  });
  if (count != literal.type.extents[dimension]) {
    in.source().fail(at, fmt::format("this list has {} entries, but dimension {} of {} needs {}", count,
                                     dimension, literal.type.text(), literal.type.extents[dimension]));
  }
}

// Decodes a string of hexadecimal digits, without its first `skipped` bytes.
std::string read_hex(Scanner& in, std::size_t skipped) {
  const Offset at = in.here();
  const std::string_view text = in.string();
  const std::size_t first = 2 + 2 * skipped;
  if (!text.starts_with("0x") || text.size() % 2 != 0 || text.size() < first) {
    in.source().fail(at, "expected \"0x\" and pairs of hexadecimal digits");
  }
  std::string bytes((text.size() - first) / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const int high = hex_digit(text[first + 2 * i]);
    const int low = hex_digit(text[first + 2 * i + 1]);
    if (high < 0 || low < 0) in.source().fail(at + 1 + first + 2 * i, "expected a hexadecimal digit");
    bytes[i] = static_cast<char>(high * 16 + low);
  }
  return bytes;
}

// In hexadecimal, MLIR keeps eight i1 elements in a byte.
std::string spread_bits(const std::string& packed, std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<char>((packed[i / 8] >> (i % 8)) & 1);
  return bytes;
}

void read_dense(const Outline& file, Scanner& in, Literal& literal) {
  const Offset at = in.here();
  std::size_t count = 1;
  for (const std::int64_t extent : literal.type.extents) {
    if (extent == StaticType::kDynamic) in.fail("a constant must have a static shape");
    count *= extent;
  }
  const std::size_t size = bytes_of(literal.type.element);
  const std::string_view kind = in.word();
  in.expect("<");
  if (kind == "dense_resource") {
    Scanner data = file.resource(in.key(), at);
    literal.bytes = read_hex(data, 4);  // a resource starts with its alignment
  } else if (kind != "dense") {
    file.source().fail(at, fmt::format("'{}' constants are not supported", kind));
  } else if (in.peek() == '"') {
    literal.bytes = read_hex(in, 0);
    if (literal.type.element == Element::i1 && literal.bytes.size() == (count + 7) / 8) {
      literal.bytes = spread_bits(literal.bytes, count);
    }
    literal.is_splat = literal.bytes.size() == size;
  } else if (in.peek() == '[') {
    append_nested(in, literal, 0);
  } else if (in.peek() != '>') {
    append_element(in, literal);
    literal.is_splat = true;
  }
  in.expect(">");
  if (!literal.is_splat && literal.bytes.size() != count * size) {
    file.source().fail(at, fmt::format("this constant has {} bytes, but {} needs {}", literal.bytes.size(),
                                       literal.type.text(), count * size));
  }
}

}  // namespace

Literal read_literal(const Outline& file, Offset at) {
  Scanner in = file.resolve(at);
  // The type comes after the value, and says how to read it.
  Scanner after = in;
  const std::string_view word = in.peek_word();
  const bool is_truth = word == "true" || word == "false";
  const std::string_view head = word.empty() ? after.number() : after.word();
  const bool is_dense = !word.empty() && !is_truth;
  if (is_dense) after.skip_brackets();
  Literal literal;
  if (after.accept(":")) {
    literal.type = read_type(file, after);
  } else {
    const bool has_point = head.find('.') != std::string_view::npos;
    literal.type.element = is_truth ? Element::i1 : has_point ? Element::f64 : Element::i64;
  }
  if (literal.type.is_tensor != is_dense) {
    in.fail(is_dense ? "a dense constant needs a tensor type" : "a tensor constant is written dense<...>");
  }
  is_dense ? read_dense(file, in, literal) : append_element(in, literal);
  return literal;
}

}  // namespace tilewright::gen::mlir
