// The header of one GGUF file, of version 2 or 3, checked against the file's size.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/block_rhs.h"

namespace tilewright::gen {

inline constexpr std::string_view kGgufMagic = "GGUF";
/// A weights file's header has room for about this many.
inline constexpr std::int64_t kMaxGgufTensors = 500'000;

/// A value of the metadata, in the text that docs/weights.md describes.
struct GgufValue {
  std::string type;
  std::string text;

  bool operator==(const GgufValue&) const = default;
};

struct GgufTensor {
  std::string name;
  std::variant<ElementType, BlockFormat> type;
  std::vector<std::int64_t> shape;  // outermost first, which is the reverse of the file's order
  std::int64_t begin = 0;           // from the start of the file
  std::int64_t bytes = 0;
};

/// Every name and every text is UTF-8.
struct GgufHeader {
  std::map<std::string, GgufValue> metadata;
  std::vector<GgufTensor> tensors;
  std::int64_t alignment = 0;

  /// Nothing if the key is absent, or if its value is no integer.
  std::optional<std::int64_t> integer(const std::string& key) const;
};

/// Reads from the start of the file `path`, which has `size` bytes. A later part of a split model may have
/// been written with the alignment of the first, `first_alignment`, without saying so. Throws InputError.
GgufHeader read_gguf(std::istream& stream, std::int64_t size, const std::string& path,
                     std::optional<std::int64_t> first_alignment = {});

}  // namespace tilewright::gen
