// The header of a safetensors file, checked against the file's size: one reader, for the library and for
// `tilewright pack`. Messages give only the cause, and callers name the file. The weights library defines it.
#pragma once

#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>

#include "contract/basics.h"
#include "tilewright/block_rhs.h"
#include "tilewright/packed_rhs.h"

namespace tilewright::detail {

inline constexpr std::string_view kWeightsFormatKey = "tilewright.format";
/// A file has the first unless it holds a block-quantized matrix, so that older apps open all that they can
/// use.
inline constexpr std::string_view kWeightsFormat = "1";
inline constexpr std::string_view kBlockWeightsFormat = "2";
/// Followed by a tensor's name.
inline constexpr std::string_view kPackedKeyPrefix = "tilewright.packed.";

inline constexpr int kLengthBytes = 8;
/// As in the format's own reader.
inline constexpr int64_t kMaxHeaderBytes = 100'000'000;

struct Dtype {
  const char* name;
  int bits;
  std::optional<ElementType> type = {};
};

const Dtype& dtype_of(ElementType type);

/// Every string here is followed by a null character.
struct StoredTensor {
  std::string_view name;
  const Dtype* dtype = nullptr;
  std::span<const int64_t> shape = {};
  int64_t begin = 0;  // from the end of the header
  int64_t end = 0;
  // At most one of these is set.
  std::optional<PackedLayout> packed = {};
  std::optional<BlockLayout> blocks = {};
};

/// For those strings, and for metadata.
inline const char* c_str(std::string_view text) {
  return text.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

struct MetadataEntry {
  std::string_view name;
  std::string_view value;
};

/// The length of the header of a file of `file_bytes`, whose first kLengthBytes, if it has them, are `start`.
Result<std::size_t> header_bytes(const void* start, std::uint64_t file_bytes);

class WeightsHeader {
 public:
  /// Call once. `data_bytes` follow the header.
  Status read(std::string_view text, int64_t data_bytes);

  /// Both are sorted by name.
  std::span<const StoredTensor> tensors() const { return tensors_; }
  std::span<const MetadataEntry> metadata() const { return metadata_; }

  /// Null if there is none.
  const StoredTensor* find_tensor(std::string_view name) const;
  const MetadataEntry* find_metadata(std::string_view key) const;

 private:
  Status check_extents(int64_t data_bytes);
  Status read_layouts();

  std::unique_ptr<void, Free> text_;
  std::unique_ptr<void, Free> tables_;
  std::span<StoredTensor> tensors_;
  std::span<MetadataEntry> metadata_;
};

/// A dense matrix.
inline AnyView matrix_view(const void* data, ElementType type, int64_t rows, int64_t columns) {
  AnyView result = view(static_cast<const float*>(data), {rows, columns});
  result.type = type;
  return result;
}

}  // namespace tilewright::detail
