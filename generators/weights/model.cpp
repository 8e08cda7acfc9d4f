#include "weights/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "files/files.h"
#include "files/text.h"
#include "weights/gguf_parts.h"
#include "weights/refusal.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

constexpr std::string_view kOwnKeyPrefix = "tilewright.";
/// Followed by a key of a GGUF file's metadata.
constexpr std::string_view kTypeKeyPrefix = "tilewright.type.";

bool is_index(const fs::path& path) { return to_lower(path.extension().string()) == ".json"; }

/// The file of each tensor.
std::map<std::string, std::string> weight_map(const fs::path& path) {
  // An index has two levels. Each costs the parser memory, so a file of nothing but brackets is cut short.
  constexpr int kMaxDepth = 128;
  const auto check_depth = [&](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > kMaxDepth) refuse_file(path, fmt::format("it has more than {} levels of nesting", kMaxDepth));
    return true;
  };
  try {
    return nlohmann::json::parse(read_file(path, detail::kMaxHeaderBytes), check_depth).at("weight_map");
  } catch (const nlohmann::json::parse_error& error) {
    refuse_file(path, fmt::format("it is not JSON in UTF-8: the fault is at byte {}", error.byte));
  } catch (const nlohmann::json::exception&) {
    refuse_file(path, R"(it is not the index of a model: it needs a "weight_map" from tensors to files)");
  }
}

}  // namespace

Model::Model(fs::path path) : path_(std::move(path)), is_gguf_(is_gguf(path_)) {
  Tensors found = is_gguf_ ? read_gguf_parts() : is_index(path_) ? read_index() : read_safetensors(path_);
  for (auto& [name, tensor] : found) tensors_.push_back(std::move(tensor));
}

Model::Tensors Model::read_safetensors(const fs::path& path) {
  const auto require = [&](const Status& status) {
    if (!status.ok()) refuse_file(path, status.message());
  };
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) refuse_file(path, "cannot read it: " + error.message());
  const std::size_t file = files_.size();
  files_.push_back(path);
  std::vector<char> bytes(std::min<int64_t>(size, detail::kLengthBytes));
  read_bytes(file, 0, bytes);
  const Result<std::size_t> length = detail::header_bytes(bytes.data(), size);
  require(length.status());
  bytes.resize(*length);
  read_bytes(file, detail::kLengthBytes, bytes);
  const int64_t data = detail::kLengthBytes + std::ssize(bytes);
  detail::WeightsHeader header;
  require(header.read({bytes.data(), bytes.size()}, size - data));

  for (const auto& [key, value] : header.metadata()) {
    if (key.starts_with(detail::kPackedKeyPrefix) || key == detail::kWeightsFormatKey) continue;
    const std::string& kept = metadata_.emplace(key, value).first->second;
    if (kept != value && differing_keys_.emplace(key).second) {
      fmt::print(stderr, "{}: warning: the shards differ in the metadata '{}'; keeping '{}'\n",
                 path_.string(), key, kept);
    }
  }
  Tensors tensors;
  for (const detail::StoredTensor& stored : header.tensors()) {
    tensors[std::string(stored.name)] = {
        .name = std::string(stored.name),
        .dtype = stored.dtype,
        .shape = {stored.shape.begin(), stored.shape.end()},
        .packed = stored.packed,
        .packed_blocks = stored.blocks,
        .is_from_pack = header.find_metadata(detail::kWeightsFormatKey) != nullptr,
        .file = file,
        .begin = data + stored.begin,
        .bytes = stored.end - stored.begin};
  }
  return tensors;
}

Model::Tensors Model::read_index() {
  std::map<fs::path, Tensors> shards;
  Tensors found;
  const std::map<std::string, std::string> listed = weight_map(path_);
  if (listed.empty()) refuse("its weight_map is empty");
  for (const auto& [name, file] : listed) {
    // Only the name is looked at, as a cache of models keeps its shards as links to another folder.
    const fs::path relative = fs::path(file).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..")
      refuse(fmt::format("tensor '{}' is in '{}', which is no file in the index's folder", name, file));
    const auto [shard, is_new] = shards.try_emplace(relative);
    if (is_new) shard->second = read_safetensors(path_.parent_path() / relative);
    if (!shard->second.contains(name))
      refuse(fmt::format("it says that tensor '{}' is in {}, but it is not", name, file));
    found[name] = shard->second.at(name);
  }
  // A tensor that the index leaves out is still a part of the model.
  for (const auto& [relative, shard] : shards) {
    for (const auto& [name, tensor] : shard) {
      if (listed.contains(name)) continue;
      if (const auto [other, is_new] = found.try_emplace(name, tensor); !is_new) {
        refuse(fmt::format("tensor '{}' is in both {} and {}, and the index does not say which to use", name,
                           files_[other->second.file].string(), files_[tensor.file].string()));
      }
    }
  }
  return found;
}

Model::Tensors Model::read_gguf_parts() {
  GgufModel model = read_gguf_model(path_);
  for (auto& [key, value] : model.metadata) {
    if (key.starts_with(kOwnKeyPrefix))
      refuse(fmt::format("it has the metadata key '{}', but those that start with {} are reserved", key,
                         kOwnKeyPrefix));
    metadata_[key] = std::move(value.text);
    metadata_[std::string(kTypeKeyPrefix) + key] = value.type;
  }
  Tensors tensors;
  for (const GgufPart& part : model.parts) {
    files_.push_back(part.path);
    for (const GgufTensor& tensor : part.tensors) add_gguf_tensor(tensor, tensors);
  }
  return tensors;
}

/// It is in the last of the files so far.
void Model::add_gguf_tensor(const GgufTensor& found, Tensors& tensors) const {
  const auto* type = std::get_if<ElementType>(&found.type);
  Tensor tensor = {.name = found.name,
                   .dtype = &detail::dtype_of(type != nullptr ? *type : ElementType::f32),
                   .shape = found.shape,
                   .file = files_.size() - 1,
                   .begin = found.begin,
                   .bytes = found.bytes};
  if (type == nullptr) tensor.raw_blocks = std::get<BlockFormat>(found.type);
  const bool is_stack = tensor.raw_blocks && found.shape.size() > 2 && found.bytes != 0;
  int64_t count = 1;
  for (; is_stack && tensor.shape.size() > 2; tensor.shape.erase(tensor.shape.begin()))
    count *= tensor.shape.front();
  if (count > kMaxGgufTensors - std::ssize(tensors) ||
      count * std::ssize(found.name) > detail::kMaxHeaderBytes)
    refuse(fmt::format("with the {} matrices of tensor '{}', it has more tensors than a file can hold", count,
                       found.name));
  tensor.bytes /= count;
  for (int64_t i = 0; i < count; ++i, tensor.begin += tensor.bytes) {
    if (is_stack) tensor.name = fmt::format("{}.{}", found.name, i);
    if (!tensors.emplace(tensor.name, tensor).second)
      refuse(fmt::format("'{}' is the name of a tensor, and also of a matrix in a stack", tensor.name));
  }
}

void Model::check_output(const fs::path& path) const {
  std::error_code ignored;
  const auto is_it = [&](const fs::path& part) { return fs::equivalent(part, path, ignored); };
  if (!is_it(path_) && std::ranges::none_of(files_, is_it)) return;
  if (is_gguf_) refuse_file(path, "cannot write it: it is the GGUF input, or a part of it");
  if (is_index(path_)) refuse_file(path, "cannot write it: it is a part of the sharded input");
}

void Model::read(const Tensor& tensor, int64_t at, std::span<char> bytes) {
  read_bytes(tensor.file, tensor.begin + at, bytes);
}

void Model::read_bytes(std::size_t file, int64_t at, std::span<char> bytes) {
  if (std::exchange(open_, file) != file) {
    stream_ = std::ifstream();
    stream_.rdbuf()->pubsetbuf(nullptr, 0);  // a buffer would read far more than a short piece of a row
    stream_.open(files_[file], std::ios::binary);
    if (!stream_) refuse_file(files_[file], fmt::format("cannot read it: {}", std::strerror(errno)));
  }
  if (!stream_.seekg(at).read(bytes.data(), std::ssize(bytes)))
    refuse_file(files_[file], "cannot read all of it");
}

void Model::refuse(std::string_view why) const { refuse_file(path_, why); }

void Model::require(const Status& status) const {
  if (!status.ok()) refuse(status.message());
}

}  // namespace tilewright::gen
