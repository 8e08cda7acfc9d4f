#include "weights/header_writer.h"

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "contract/block_coding.h"
#include "contract/weights_header.h"

namespace tilewright::gen {
namespace {

constexpr std::string_view kMetadataName = "__metadata__";

std::string text_of(const PackedLayout& layout) {
  return fmt::format("{} k={} n={} tile_k={} tile_n={} order={}", name_of(layout.type), layout.k, layout.n,
                     layout.tile_k, layout.tile_n, layout.order);
}

std::string text_of(const BlockLayout& layout) {
  std::string start = fmt::format("{} k={} n={}", name_of(layout.format), layout.k, layout.n);
  if (detail::row_of(layout.format).block != 0) return start;
  return fmt::format("{} block={} scales={}{}", start, layout.block, name_of(layout.scale_type),
                     layout.has_zero_points ? " zero_points" : "");
}

}  // namespace

tilewright::Result<std::string> weights_file_header(std::map<std::string, std::string> metadata,
                                                    const std::vector<HeaderTensor>& tensors) {
  std::string& format = metadata[std::string(detail::kWeightsFormatKey)] = detail::kWeightsFormat;
  for (const HeaderTensor& tensor : tensors) {
    if (tensor.name == kMetadataName)
      return Status::error(StatusCode::bad_file,
                           "a tensor of a safetensors file cannot be named __metadata__");
    const std::string key = fmt::format("{}{}", detail::kPackedKeyPrefix, tensor.name);
    if (tensor.packed) metadata[key] = text_of(*tensor.packed);
    if (tensor.blocks) {
      metadata[key] = text_of(*tensor.blocks);
      format = detail::kBlockWeightsFormat;
    }
  }
  // Members are appended, as looking each name up would take quadratic time.
  nlohmann::ordered_json::object_t members = {{std::string(kMetadataName), metadata}};
  std::int64_t offset = 0;
  for (const HeaderTensor& tensor : tensors) {
    members.emplace_back(tensor.name,
                         nlohmann::ordered_json{{"dtype", tensor.dtype},
                                                {"shape", tensor.shape},
                                                {"data_offsets", {offset, offset + tensor.bytes}}});
    offset += tensor.bytes;
  }
  std::string header(detail::kLengthBytes, '\0');
  try {
    header += nlohmann::ordered_json(std::move(members)).dump();
  } catch (const nlohmann::json::type_error&) {
    return Status::error(StatusCode::bad_file, "its header is not UTF-8");
  }
  header.resize(detail::round_up(std::ssize(header), detail::kCacheLine), ' ');
  const std::int64_t length = std::ssize(header) - detail::kLengthBytes;
  if (length > detail::kMaxHeaderBytes)
    return Status::error(StatusCode::bad_file,
                         "its header would have more than 100000000 bytes once it is packed");
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

}  // namespace tilewright::gen
