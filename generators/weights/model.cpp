#include "weights/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "files/files.h"
#include "files/input_error.h"
#include "files/text.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

[[noreturn]] void refuse_file(const fs::path& path, std::string_view why) {
  throw InputError(fmt::format("{}: error: {}", path.string(), why));
}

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

Model::Model(fs::path path) : path_(std::move(path)) {
  if (is_index(path_)) {
    read_index();
  } else {
    const Shard& shard = add_shard(path_);
    for (const detail::StoredTensor& stored : shard.header.tensors()) tensors_.push_back({&stored, &shard});
  }
  join_metadata();
}

const Model::Shard& Model::add_shard(const fs::path& path) {
  const auto require = [&](const Status& status) {
    if (!status.ok()) refuse_file(path, status.message());
  };
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) refuse_file(path, "cannot read it: " + error.message());
  Shard& shard = shards_.emplace_back(Shard{path});
  std::vector<char> bytes(std::min<int64_t>(size, detail::kLengthBytes));
  read_bytes(shard, 0, bytes);
  const Result<std::size_t> length = detail::header_bytes(bytes.data(), size);
  require(length.status());
  bytes.resize(*length);
  read_bytes(shard, detail::kLengthBytes, bytes);
  shard.data = detail::kLengthBytes + *length;
  require(shard.header.read({bytes.data(), bytes.size()}, size - shard.data));
  return shard;
}

void Model::read_index() {
  std::map<fs::path, const Shard*> shard_at;
  std::map<std::string_view, Tensor> found;
  const std::map<std::string, std::string> listed = weight_map(path_);
  if (listed.empty()) refuse("its weight_map is empty");
  for (const auto& [name, file] : listed) {
    // Only the name is looked at, as a cache of models keeps its shards as links to another folder.
    const fs::path relative = fs::path(file).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..")
      refuse(fmt::format("tensor '{}' is in '{}', which is no file in the index's folder", name, file));
    const Shard*& shard = shard_at[relative];
    if (shard == nullptr) shard = &add_shard(path_.parent_path() / relative);
    const detail::StoredTensor* stored = shard->header.find_tensor(name);
    if (stored == nullptr)
      refuse(fmt::format("it says that tensor '{}' is in {}, but it is not", name, file));
    found[stored->name] = {stored, shard};
  }
  // A tensor that the index leaves out is still a part of the model.
  for (const Shard& shard : shards_) {
    for (const detail::StoredTensor& stored : shard.header.tensors()) {
      if (listed.contains(std::string(stored.name))) continue;
      if (const auto [other, is_new] = found.try_emplace(stored.name, Tensor{&stored, &shard}); !is_new) {
        refuse(fmt::format("tensor '{}' is in both {} and {}, and the index does not say which to use",
                           stored.name, other->second.shard->path.string(), shard.path.string()));
      }
    }
  }
  for (const auto& [name, tensor] : found) tensors_.push_back(tensor);
}

void Model::join_metadata() {
  std::set<std::string_view> differing;
  for (const Shard& shard : shards_) {
    for (const auto& [key, value] : shard.header.metadata()) {
      if (key.starts_with(detail::kPackedKeyPrefix)) continue;
      const std::string& kept = metadata_.emplace(key, value).first->second;
      if (kept != value && differing.insert(key).second) {
        fmt::print(stderr, "{}: warning: the shards differ in the metadata '{}'; keeping '{}'\n",
                   path_.string(), key, kept);
      }
    }
  }
}

bool Model::has_part(const fs::path& path) const {
  std::error_code ignored;
  const auto is_it = [&](const fs::path& part) { return fs::equivalent(part, path, ignored); };
  return is_index(path_) && (is_it(path_) || std::ranges::any_of(shards_, is_it, &Shard::path));
}

void Model::read(const Tensor& tensor, int64_t at, std::span<char> bytes) {
  read_bytes(*tensor.shard, tensor.shard->data + tensor.stored->begin + at, bytes);
}

void Model::read_bytes(const Shard& shard, int64_t at, std::span<char> bytes) {
  if (std::exchange(open_, &shard) != &shard) {
    stream_ = std::ifstream();
    stream_.rdbuf()->pubsetbuf(nullptr, 0);  // a buffer would read far more than a short piece of a row
    stream_.open(shard.path, std::ios::binary);
    if (!stream_) refuse_file(shard.path, fmt::format("cannot read it: {}", std::strerror(errno)));
  }
  if (!stream_.seekg(at).read(bytes.data(), std::ssize(bytes)))
    refuse_file(shard.path, "cannot read all of it");
}

void Model::refuse(std::string_view why) const { refuse_file(path_, why); }

void Model::require(const Status& status) const {
  if (!status.ok()) refuse(status.message());
}

}  // namespace tilewright::gen
