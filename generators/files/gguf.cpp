#include "files/gguf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <set>

#include "contract/block_source.h"
#include "contract/types.h"
#include "files/gguf_reader.h"
#include "files/text.h"

namespace tilewright::gen {
namespace {

using detail::round_up;
using std::int64_t;

constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMaxAlignment = int64_t{1} << 31;
constexpr int64_t kMaxKeys = 100'000;
/// Twice what ggml has.
constexpr std::uint32_t kMaxDimensions = 8;

/// A type's number is its place here, and ggml has withdrawn those with no name. We have a type if its name,
/// in lower case, is that of an ElementType or a BlockFormat.
constexpr std::string_view kTensorTypes[] = {
    "F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
    "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0"};

std::optional<decltype(GgufTensor::type)> our_type(std::string_view name) {
  if (const auto type = detail::type_named(to_lower(name))) return *type;
  if (const auto format = detail::block_format_named(to_lower(name))) return *format;
  return std::nullopt;
}

void read_version(GgufReader& reader) {
  const auto magic = reader.number<std::array<char, 4>>();
  const std::string_view start(magic.data(), magic.size());
  if (start == "vers") reader.refuse("it is not a GGUF file: it looks like a Git LFS pointer");
  if (start != kGgufMagic) reader.refuse("it is not a GGUF file: it does not start with GGUF");
  const auto version = reader.number<std::uint32_t>();
  if (version != 0 && version % 0x10000 == 0)
    reader.refuse("it is a big-endian GGUF file; convert it to little-endian, as gguf-convert-endian does");
  if (version != 2 && version != 3)
    reader.refuse(fmt::format("it has GGUF version {}, but tilewright reads versions 2 and 3", version));
}

void read_metadata(GgufReader& reader, int64_t keys, GgufHeader& header) {
  for (int64_t i = 0; i < keys; ++i) {
    reader.now_reading(fmt::format("metadata key {} of {}", i + 1, keys));
    const std::string key = reader.name();
    reader.now_reading(fmt::format("the metadata '{}'", key));
    if (!header.metadata.emplace(key, reader.value()).second)
      reader.refuse(fmt::format("it has the metadata key '{}' twice", key));
  }
}

void read_type(GgufReader& reader, GgufTensor& tensor) {
  const auto number = reader.number<std::uint32_t>();
  const std::string_view name = number < std::size(kTensorTypes) ? kTensorTypes[number] : "";
  if (const auto type = our_type(name)) {
    tensor.type = *type;
    return;
  }
  std::vector<std::string_view> ours;
  std::ranges::copy_if(kTensorTypes, std::back_inserter(ours),
                       [](auto each) { return our_type(each).has_value(); });
  reader.refuse(fmt::format(
      "tensor '{}' has {}, which tilewright does not read; it reads {}", tensor.name,
      name.empty() ? fmt::format("the unknown type {}", number) : fmt::format("the type {}", name),
      fmt::join(ours, ", ")));
}

int64_t bytes_of(const GgufReader& reader, const GgufTensor& tensor) {
  // No element has more than 64 bits, and an empty tensor's other extents are held to the same bound.
  int64_t elements = 1, most_bits = 64;
  for (const int64_t extent : tensor.shape) {
    if (extent < 0 || __builtin_mul_overflow(most_bits, std::max<int64_t>(extent, 1), &most_bits))
      reader.damaged(fmt::format("its shape is [{}]", fmt::join(tensor.shape, ", ")));
    elements *= extent;
  }
  if (const auto* type = std::get_if<ElementType>(&tensor.type)) return elements * size_of(*type);
  const auto format = std::get<BlockFormat>(tensor.type);
  const int block = detail::row_of(format).block;
  if (const int64_t row = tensor.shape.empty() ? 1 : tensor.shape.back(); row % block != 0) {
    reader.damaged(
        fmt::format("it is {}, but its rows of {} are not whole blocks of {}", name_of(format), row, block));
  }
  return elements / block * detail::source_of(format).bytes;
}

/// Its `begin` counts from the start of the tensors.
GgufTensor read_tensor(GgufReader& reader) {
  GgufTensor tensor;
  tensor.name = reader.name();
  reader.now_reading(fmt::format("tensor '{}'", tensor.name));
  const auto rank = reader.number<std::uint32_t>();
  if (rank > kMaxDimensions)
    reader.damaged(fmt::format("it has {} dimensions, and may have {}", rank, kMaxDimensions));
  tensor.shape.resize(rank);
  for (std::size_t d = rank; d-- > 0;) tensor.shape[d] = reader.number<int64_t>();
  read_type(reader, tensor);
  tensor.bytes = bytes_of(reader, tensor);
  tensor.begin = reader.number<int64_t>();
  if (tensor.begin < 0 || tensor.begin > INT64_MAX / 2)
    reader.damaged(fmt::format("its offset is {}", tensor.begin));
  return tensor;
}

/// `tensors` are in the order of their bytes.
int64_t alignment_of(const GgufReader& reader, const GgufHeader& header, int64_t size,
                     std::optional<int64_t> first) {
  const std::string key = "general.alignment";
  if (header.metadata.contains(key)) {
    const int64_t stated = header.integer(key).value_or(0);
    if (stated > 0 && stated <= kMaxAlignment && std::has_single_bit<std::uint64_t>(stated)) return stated;
    reader.refuse(
        fmt::format("its {} is '{:.40}', but must be a power of two", key, header.metadata.at(key).text));
  }
  if (!first || header.tensors.empty()) return kDefaultAlignment;
  // The gguf package pads every part as it does the first, and llama.cpp pads them by default. The size tells
  // which: if both give this size, they also put the tensors in the same place.
  const GgufTensor& last = header.tensors.back();
  const bool fits = round_up(reader.position(), *first) + round_up(last.begin + last.bytes, *first) == size;
  return fits ? *first : kDefaultAlignment;
}

/// The tensors must fill the rest of the file, but for padding. That catches most damage to a shape or a
/// type.
void place_tensors(const GgufReader& reader, GgufHeader& header, int64_t size) {
  const int64_t start = round_up(reader.position(), header.alignment);
  int64_t next = 0;
  const GgufTensor* previous = nullptr;
  for (GgufTensor& tensor : header.tensors) {
    if (tensor.begin != next) {
      reader.refuse(
          fmt::format("it is damaged: tensor '{}' has the offset {}, but {} {}", tensor.name, tensor.begin,
                      previous == nullptr ? "the first must have"
                                          : fmt::format("tensor '{}' and its padding end at", previous->name),
                      next));
    }
    next += round_up(tensor.bytes, header.alignment);
    tensor.begin += start;
    if (tensor.begin + tensor.bytes > size) {
      reader.refuse(fmt::format("it is truncated: it has {} bytes, but tensor '{}' ends at {}", size,
                                tensor.name, tensor.begin + tensor.bytes));
    }
    previous = &tensor;
  }
  if (size > start + next) {
    reader.refuse(fmt::format(
        "it has bytes to spare: it has {}, but {} ends at {}", size,
        previous == nullptr ? "its header" : fmt::format("its last tensor, '{}',", previous->name),
        start + next));
  }
}

}  // namespace

std::optional<int64_t> GgufHeader::integer(const std::string& key) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  const auto& [type, text] = found->second;
  int64_t value = 0;
  const bool is_integer = (type[0] == 'u' || type[0] == 'i') &&
                          std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return is_integer ? std::optional(value) : std::nullopt;
}

GgufHeader read_gguf(std::istream& stream, int64_t size, const std::string& path,
                     std::optional<int64_t> first_alignment) {
  GgufReader reader(stream, size, path);
  reader.now_reading("its header");
  read_version(reader);
  // With an empty name, and no dimension or a value of one byte.
  constexpr int kLeastTensorBytes = 24, kLeastKeyBytes = 13;
  const int64_t tensors = reader.count("tensors", kLeastTensorBytes);
  const int64_t keys = reader.count("metadata keys", kLeastKeyBytes);
  if (tensors > kMaxGgufTensors || keys > kMaxKeys) {
    reader.refuse(fmt::format("it has {} tensors and {} metadata keys, but may have at most {} and {}",
                              tensors, keys, kMaxGgufTensors, kMaxKeys));
  }
  GgufHeader header;
  read_metadata(reader, keys, header);
  std::set<std::string> names;
  for (int64_t i = 0; i < tensors; ++i) {
    reader.now_reading(fmt::format("tensor {} of {}", i + 1, tensors));
    const GgufTensor& tensor = header.tensors.emplace_back(read_tensor(reader));
    if (!names.insert(tensor.name).second)
      reader.refuse(fmt::format("it has the tensor '{}' twice", tensor.name));
  }
  std::ranges::sort(header.tensors, {},
                    [](const GgufTensor& each) { return std::pair(each.begin, each.bytes); });
  header.alignment = alignment_of(reader, header, size, first_alignment);
  place_tensors(reader, header, size);
  return header;
}

}  // namespace tilewright::gen
