#include "weights/header_writer.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "contract/weights_header.h"

namespace tilewright::gen {

tilewright::Result<std::string> weights_file_header(std::map<std::string, std::string> metadata,
                                                    const std::vector<HeaderTensor>& tensors) {
  metadata[std::string(detail::kWeightsFormatKey)] = detail::kWeightsFormat;
  // Members are appended, as looking each name up would take quadratic time.
  nlohmann::ordered_json::object_t members = {{"__metadata__", metadata}};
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
    return Status::error(StatusCode::bad_file, "its header would be too long once the layouts are added");
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

}  // namespace tilewright::gen
