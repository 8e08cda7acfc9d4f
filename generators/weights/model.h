// The tensors of a model: one safetensors file, or the shards that an index file lists.
#pragma once

#include <filesystem>
#include <fstream>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "contract/weights_header.h"

namespace tilewright::gen {

/// Holds only the headers, and reads data when asked. Each function throws InputError.
class Model {
 public:
  struct Shard {
    std::filesystem::path path;
    detail::WeightsHeader header = {};
    std::int64_t data = 0;  // where the tensors start
  };
  struct Tensor {
    const detail::StoredTensor* stored;
    const Shard* shard;
  };

  /// A name that ends in .json is that of an index.
  explicit Model(std::filesystem::path path);

  /// Sorted by name.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// Whether this is the index or one of its shards. To replace one would spoil the others.
  bool has_part(const std::filesystem::path& path) const;

  /// `at` counts bytes from the start of the tensor.
  void read(const Tensor& tensor, std::int64_t at, std::span<char> bytes);

  [[noreturn]] void refuse(std::string_view why) const;
  void require(const Status& status) const;

 private:
  const Shard& add_shard(const std::filesystem::path& path);
  void read_index();
  void join_metadata();
  void read_bytes(const Shard& shard, std::int64_t at, std::span<char> bytes);

  std::filesystem::path path_;
  std::list<Shard> shards_;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::string> metadata_;
  // One shard is open at a time, as a model may have more than a process may open.
  const Shard* open_ = nullptr;
  std::ifstream stream_;
};

}  // namespace tilewright::gen
