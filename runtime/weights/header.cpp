#include "contract/weights_header.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstring>

#include "contract/block_coding.h"
#include "contract/types.h"
#include "os/memory.h"
#include "support/region.h"
#include "weights/json.h"

namespace tilewright::detail {
namespace {

constexpr StatusCode kBad = StatusCode::bad_file;

#define TILEWRIGHT_ROW(name, NAME, Type, bits, ...) {#NAME, bits, ElementType::name},
/// Our own types come first, in the order of ElementType. The format's others can only be copied.
constexpr Dtype kDtypes[] = {TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)  //
                             {"BOOL", 8},
                             {"U16", 16},
                             {"U32", 32},
                             {"U64", 64},
                             {"C64", 64},
                             {"F8_E4M3", 8},
                             {"F8_E5M2", 8},
                             {"F8_E8M0", 8},
                             {"F8_E4M3FNUZ", 8},
                             {"F8_E5M2FNUZ", 8},
                             {"F6_E2M3", 6},
                             {"F6_E3M2", 6},
                             {"F4", 4}};
#undef TILEWRIGHT_ROW

/// starts_with has a path that throws, for which a C program would need the C++ library.
bool begins(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && std::equal(start.begin(), start.end(), text.begin());
}

/// Reads the header's JSON into tables. Without any, it only counts what they must hold.
class Tables {
 public:
  Status read(char* text, std::size_t size) {
    JsonReader json(text, size);
    std::string_view last = "";
    json.object([&](std::string_view name) {
      last = name;
      if (name != "__metadata__") return read_tensor(json, name);
      if (json.accept("null")) return;
      json.object([&](std::string_view key) { add(metadata, metadata_count, {key, json.string()}); });
    });
    json.expect_end();
    if (json.expected() == nullptr) return {};
    return Status::error(kBad, "its header is damaged: expected %s at byte %zu%s%.100s", json.expected(),
                         kLengthBytes + json.position(), last.empty() ? "" : ", in or after ", c_str(last));
  }

  StoredTensor* tensors = nullptr;
  MetadataEntry* metadata = nullptr;
  int64_t* extents = nullptr;
  std::size_t tensor_count = 0, metadata_count = 0, extent_count = 0;

 private:
  template <class T>
  static void add(T* table, std::size_t& count, const T& item) {
    if (table != nullptr) std::construct_at(table + count, item);
    ++count;
  }

  void read_tensor(JsonReader& json, std::string_view name) {
    StoredTensor tensor = {name};
    const std::size_t first_extent = extent_count;
    bool has_shape = false, has_offsets = false;
    json.object([&](std::string_view key) {
      if (key == "dtype" && tensor.dtype == nullptr) {
        const std::string_view dtype = json.string();
        tensor.dtype = std::ranges::find(kDtypes, dtype, &Dtype::name);
        if (tensor.dtype == std::end(kDtypes)) json.fail("a known dtype");
      } else if (key == "shape" && !std::exchange(has_shape, true)) {
        json.items("[", "]", [&] { add(extents, extent_count, json.number()); });
      } else if (key == "data_offsets" && !std::exchange(has_offsets, true)) {
        json.expect("[");
        tensor.begin = json.number();
        json.expect(",");
        tensor.end = json.number();
        json.expect("]");
      } else if (key == "dtype" || key == "shape" || key == "data_offsets") {
        json.fail("only one dtype, shape and data_offsets");
      } else {
        json.skip_value();  // as the format's own reader does
      }
    });
    if (tensor.dtype == nullptr || !has_shape || !has_offsets) json.fail("a dtype, a shape and data_offsets");
    if (extents != nullptr) tensor.shape = {extents + first_extent, extents + extent_count};
    add(tensors, tensor_count, tensor);
  }
};

Status check_size(const StoredTensor& tensor) {
  int64_t bits = tensor.dtype->bits;
  bool too_large = false, empty = false;
  for (const int64_t extent : tensor.shape) {
    empty |= extent == 0;
    too_large |= __builtin_mul_overflow(bits, std::max<int64_t>(extent, 1), &bits);
  }
  if (empty) bits = 0;
  if (!too_large && bits % 8 == 0 && bits / 8 == tensor.end - tensor.begin) return {};
  return Status::error(kBad,
                       "tensor '%.100s' is %s of shape [%s], which does not match its %" PRId64 " bytes",
                       c_str(tensor.name), tensor.dtype->name,
                       ListText(tensor.shape.data(), static_cast<int>(tensor.shape.size()), ", ").c_str(),
                       tensor.end - tensor.begin);
}

/// Reads the words of a layout, in order. Each function says whether it found what it should.
struct LayoutText {
  bool skip(std::string_view word) {
    const bool found = begins(rest, word);
    if (found) rest.remove_prefix(word.size());
    return found;
  }

  template <class Integer>
  bool number(std::string_view before, Integer& value) {
    if (!skip(before)) return false;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    rest.remove_prefix(end - rest.data());
    return error == std::errc();
  }

  bool type(ElementType& value) {
    const TypeRow* row =
        std::ranges::find_if(kTypes, [&](const TypeRow& each) { return skip(name_of(each.type)); });
    if (row != std::end(kTypes)) value = row->type;
    return row != std::end(kTypes);
  }

  std::string_view rest;
};

/// Such as "f32 k=384 n=1536 tile_k=1 tile_n=64 order=NKnk".
std::optional<PackedLayout> parse_layout(LayoutText text) {
  PackedLayout layout;
  if (!text.type(layout.type) || !text.number(" k=", layout.k) || !text.number(" n=", layout.n) ||
      !text.number(" tile_k=", layout.tile_k) || !text.number(" tile_n=", layout.tile_n) ||
      !text.skip(" order=") || text.rest.size() != sizeof layout.order - 1) {
    return std::nullopt;
  }
  std::ranges::copy(text.rest, layout.order);
  return layout;
}

/// Such as "q4_k k=512 n=96", or "nbits4 k=512 n=96 block=32 scales=f16 zero_points".
std::optional<BlockLayout> parse_block_layout(LayoutText text) {
  const BlockFormatRow* row = std::ranges::find_if(
      kBlockFormats, [&](const BlockFormatRow& each) { return text.skip(name_of(each.format)); });
  BlockLayout layout;
  if (row == std::end(kBlockFormats) || !text.number(" k=", layout.k) || !text.number(" n=", layout.n))
    return std::nullopt;
  layout.format = row->format;
  if (row->block == 0) {
    if (!text.number(" block=", layout.block) || !text.skip(" scales=") || !text.type(layout.scale_type))
      return std::nullopt;
    layout.has_zero_points = text.skip(" zero_points");
  }
  return text.rest.empty() ? std::optional(layout) : std::nullopt;
}

template <class T>
Status sort_by_name(std::span<T> items, const char* what) {
  std::ranges::sort(items, {}, &T::name);
  const auto twin = std::ranges::adjacent_find(items, {}, &T::name);
  if (twin == items.end()) return {};
  return Status::error(kBad, "it has the %s '%.100s' twice", what, c_str(twin->name));
}

template <class T>
T* find_by_name(std::span<T> items, std::string_view name) {
  const auto found = std::ranges::lower_bound(items, name, {}, &T::name);
  return found != items.end() && found->name == name ? &*found : nullptr;
}

Status no_memory() {
  return Status::error(StatusCode::out_of_memory, "cannot allocate memory for its header");
}

}  // namespace

const Dtype& dtype_of(ElementType type) { return kDtypes[static_cast<int>(type)]; }

Result<std::size_t> header_bytes(const void* start, std::uint64_t file_bytes) {
  if (file_bytes < kLengthBytes) {
    return Status::error(kBad, "it is truncated: it has only %" PRIu64 " bytes", file_bytes);
  }
  std::uint64_t length = 0;
  std::memcpy(&length, start, kLengthBytes);  // every target is little-endian, as the format is
  if (length > kMaxHeaderBytes) {
    const std::string_view magic(static_cast<const char*>(start), kLengthBytes);
    const char* guess = magic == "version "       ? "it looks like a Git LFS pointer"
                        : begins(magic, "PK\3\4") ? "it looks like a ZIP archive, such as torch.save writes"
                        : begins(magic, "GGUF")
                            ? "it looks like a GGUF file, which `tilewright pack` converts"
                            : "its header would have more than 100000000 bytes";
    return Status::error(kBad, "it is not a safetensors file: %s", guess);
  }
  if (length > file_bytes - kLengthBytes) {
    return Status::error(kBad, "it is truncated: it has %" PRIu64 " bytes, but its header ends at %" PRIu64,
                         file_bytes, kLengthBytes + length);
  }
  return static_cast<std::size_t>(length);
}

Status WeightsHeader::read(std::string_view text, int64_t data_bytes) {
  text_.reset(os::allocate_lines(text.size() + 1));
  if (!text_) return no_memory();
  const auto fill = [&](Tables& tables) {
    std::ranges::copy(text, static_cast<char*>(text_.get()));
    return tables.read(static_cast<char*>(text_.get()), text.size());
  };
  Tables counted, tables;
  TILEWRIGHT_TRY(fill(counted));
  tables_.reset(os::allocate_lines(counted.extent_count * sizeof(int64_t) +
                                   counted.tensor_count * sizeof(StoredTensor) +
                                   counted.metadata_count * sizeof(MetadataEntry) + 1));
  if (!tables_) return no_memory();
  tables.extents = static_cast<int64_t*>(tables_.get());
  tables.tensors = reinterpret_cast<StoredTensor*>(tables.extents + counted.extent_count);
  tables.metadata = reinterpret_cast<MetadataEntry*>(tables.tensors + counted.tensor_count);
  TILEWRIGHT_TRY(fill(tables));
  tensors_ = {tables.tensors, tables.tensor_count};
  metadata_ = {tables.metadata, tables.metadata_count};

  TILEWRIGHT_TRY(check_extents(data_bytes));
  TILEWRIGHT_TRY(sort_by_name(tensors_, "tensor"));
  TILEWRIGHT_TRY(sort_by_name(metadata_, "metadata key"));
  return read_layouts();
}

/// The tensors must cover the rest of the file exactly.
Status WeightsHeader::check_extents(int64_t data_bytes) {
  std::ranges::sort(tensors_, {}, [](const StoredTensor& each) { return std::pair(each.begin, each.end); });
  int64_t covered = 0;
  for (const StoredTensor& tensor : tensors_) {
    TILEWRIGHT_TRY(check_size(tensor));
    if (tensor.begin != covered) {
      return Status::error(kBad, "tensor '%.100s' starts at %" PRId64 ", but those before it end at %" PRId64,
                           c_str(tensor.name), tensor.begin, covered);
    }
    covered = tensor.end;
  }
  if (covered == data_bytes) return {};
  return Status::error(kBad, "it %s: its tensors have %" PRId64 " bytes, but %" PRId64 " follow its header",
                       covered > data_bytes ? "is truncated" : "has bytes to spare", covered, data_bytes);
}

Status WeightsHeader::read_layouts() {
  const MetadataEntry* format = find_metadata(kWeightsFormatKey);
  if (format != nullptr && format->value != kWeightsFormat && format->value != kBlockWeightsFormat) {
    return Status::error(
        kBad, "it is packed in format '%.20s', but this version of tilewright reads formats %s and %s",
        c_str(format->value), c_str(kWeightsFormat), c_str(kBlockWeightsFormat));
  }
  for (auto [name, value] : metadata_) {
    if (!begins(name, kPackedKeyPrefix)) continue;
    name.remove_prefix(kPackedKeyPrefix.size());
    const auto refuse = [name = name, value = value](const char* why) {
      return Status::error(kBad, "it says that '%.100s' is packed as '%.80s', but %s", c_str(name),
                           c_str(value), why);
    };
    if (format == nullptr) return refuse("it has no tilewright.format");
    StoredTensor* tensor = find_by_name(tensors_, name);
    if (tensor == nullptr) return refuse("it has no such tensor");
    tensor->packed = parse_layout({value});
    tensor->blocks = parse_block_layout({value});
    if (!tensor->packed && !tensor->blocks) return refuse("that is not a layout");
    if (tensor->blocks && format->value == kWeightsFormat) return refuse("format 1 has no blocks");
    const Result<std::size_t> bytes =
        tensor->packed ? packed_bytes(*tensor->packed) : packed_block_bytes(*tensor->blocks);
    if (!bytes.ok()) return Status::error(kBad, "tensor '%.100s': %s", c_str(name), bytes.status().message());
    if (tensor->dtype->type != ElementType::u8 ||
        tensor->end - tensor->begin != round_up(static_cast<int64_t>(*bytes), kCacheLine)) {
      return refuse("the tensor is not U8 of the size that this needs");
    }
  }
  return {};
}

const StoredTensor* WeightsHeader::find_tensor(std::string_view name) const {
  return find_by_name(tensors_, name);
}

const MetadataEntry* WeightsHeader::find_metadata(std::string_view key) const {
  return find_by_name(metadata_, key);
}

}  // namespace tilewright::detail
