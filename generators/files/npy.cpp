#include "files/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <string_view>

#include "files/input_error.h"

namespace tilewright::gen {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxNpyRank = 64;  // as in NumPy

[[noreturn]] void refuse_npy(const std::string& path, std::string_view why) {
  throw InputError(fmt::format("{}: error: {}", path, why));
}

// The header is a Python dictionary with three keys.
class HeaderReader {
 public:
  HeaderReader(std::string_view text, const std::string& path) : text_(text), path_(path) {}

  // Returns whether the data is big-endian.
  bool read(NpyArray& array) {
    std::set<std::string_view> keys;
    bool is_big_endian = false;
    list("{", "}", [&] {
      const std::string_view key = string();
      require(keys.insert(key).second && accept(":"));
      if (key == "descr") {
        is_big_endian = read_type(array);
      } else if (key == "fortran_order") {
        array.is_fortran_order = accept("True");
        require(array.is_fortran_order || accept("False"));
      } else {
        require(key == "shape");
        list("(", ")", [&] {
          require(array.shape.size() < kMaxNpyRank);
          array.shape.push_back(extent());
        });
      }
    });
    require(keys.size() == 3);
    return is_big_endian;
  }

 private:
  void require(bool condition) const {
    if (!condition) refuse_npy(path_, "its .npy header is damaged");
  }

  bool accept(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  template <class Item>
  void list(std::string_view open, std::string_view close, Item item) {
    require(accept(open));
    while (!accept(close)) {
      item();
      if (!accept(",")) return require(accept(close));
    }
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : '"';
    require((quote == '\'' || accept("\"")) && text_.find(quote) != std::string_view::npos);
    const std::string_view value = text_.substr(0, text_.find(quote));
    text_.remove_prefix(value.size() + 1);
    return value;
  }

  std::int64_t extent() {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text_.begin(), text_.end(), value);
    require(error == std::errc() && value >= 0);
    text_.remove_prefix(end - text_.begin());
    accept("L");  // Python 2 marked long integers
    return value;
  }

  bool read_type(NpyArray& array) {
    if (accept("[")) refuse_npy(path_, "arrays of records are not supported");
    const std::string_view written = string();
    const std::string_view code = written.substr(std::min(written.find_first_not_of("<>|="), written.size()));
    constexpr std::string_view kCodes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                           "u4", "u8", "f2", "f4", "f8", "V2"};
    if (std::ranges::count(kCodes, code) == 0) {
      refuse_npy(path_, fmt::format("the element type {:?} is not supported", written.substr(0, 16)));
    }
    array.kind = code[0];
    array.element_bytes = code[1] - '0';
    return written.starts_with('>');
  }

  std::string_view text_;
  const std::string& path_;
};

}  // namespace

std::vector<std::int64_t> NpyArray::strides() const {
  std::vector<std::int64_t> result(shape.size());
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < shape.size(); ++step) {
    const std::size_t d = is_fortran_order ? step : shape.size() - 1 - step;
    result[d] = stride;
    stride *= shape[d];
  }
  return result;
}

std::string NpyArray::type_name() const {
  if (kind == 'b') return "bool";
  if (kind == 'V') return "bfloat16";
  return fmt::format("{}{}", kind == 'f' ? "float" : kind == 'u' ? "uint" : "int", 8 * element_bytes);
}

NpyArray parse_npy(std::string bytes, const std::string& path) {
  if (bytes.starts_with("PK")) refuse_npy(path, "this is a .npz archive; save each array with numpy.save");
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) refuse_npy(path, "this is not a .npy file");
  const auto byte = [&](std::size_t at) -> std::size_t { return static_cast<unsigned char>(bytes[at]); };
  if (byte(6) < 1 || byte(6) > 3) refuse_npy(path, fmt::format(".npy version {} is not supported", byte(6)));
  const std::size_t start = byte(6) == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t at = start; at-- > 8;) length = length * 256 + byte(at);
  if (length > bytes.size() - start) refuse_npy(path, "the file ends inside its header");

  NpyArray array;
  const bool is_big_endian = HeaderReader(std::string_view(bytes).substr(start, length), path).read(array);
  std::int64_t size = array.element_bytes;
  for (const std::int64_t extent : array.shape) {
    if (__builtin_mul_overflow(size, std::max<std::int64_t>(extent, 1), &size)) {
      refuse_npy(path, "its shape is too large");
    }
  }
  if (std::ranges::count(array.shape, 0) != 0) size = 0;
  array.data = std::move(bytes.erase(0, start + length));
  if (std::ssize(array.data) != size) {
    refuse_npy(path, fmt::format("it has {} bytes of data, but its shape needs {}", array.data.size(), size));
  }
  for (auto next = array.data.begin(); is_big_endian && next != array.data.end();
       next += array.element_bytes) {
    std::reverse(next, next + array.element_bytes);
  }
  return array;
}

std::string npy_header(const NpyArray& array) {
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                 array.element_bytes == 1 ? '|' : '<', array.kind, array.element_bytes,
                                 array.is_fortran_order ? "True" : "False", fmt::join(array.shape, ", "),
                                 array.shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes.
  text.append(63 - (text.size() + 10) % 64, ' ').append("\n");
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4).append(text);
}

}  // namespace tilewright::gen
