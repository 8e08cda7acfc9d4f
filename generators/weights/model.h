// The tensors of a model: one safetensors file, the shards that an index file lists, or the parts of a GGUF
// file.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "contract/weights_header.h"

namespace tilewright::gen {

struct GgufTensor;

/// Holds only the headers, and reads data when asked. Each function throws InputError.
class Model {
 public:
  struct Tensor {
    std::string name;
    /// With raw blocks, these describe the values that the blocks stand for.
    const detail::Dtype* dtype = nullptr;
    std::vector<std::int64_t> shape = {};
    // At most one of these three is set.
    std::optional<PackedLayout> packed = {};
    std::optional<BlockLayout> packed_blocks = {};
    std::optional<BlockFormat> raw_blocks = {};
    /// Whether `tilewright pack` wrote its file.
    bool is_from_pack = false;

    std::size_t file = 0;
    std::int64_t begin = 0;  // from the start of that file
    std::int64_t bytes = 0;

    std::int64_t elements() const {
      return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    }
  };

  /// A name that ends in .json is that of an index.
  explicit Model(std::filesystem::path path);

  /// Sorted by name. A stack of block-quantized matrices, such as a layer's experts, is a tensor for each.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// Refuses an output that would replace a GGUF file, an index or one of its shards.
  void check_output(const std::filesystem::path& path) const;

  /// `at` counts bytes from the start of the tensor.
  void read(const Tensor& tensor, std::int64_t at, std::span<char> bytes);

  [[noreturn]] void refuse(std::string_view why) const;
  void require(const Status& status) const;

 private:
  using Tensors = std::map<std::string, Tensor>;

  Tensors read_safetensors(const std::filesystem::path& path);
  Tensors read_index();
  Tensors read_gguf_parts();
  void add_gguf_tensor(const GgufTensor& found, Tensors& tensors) const;
  void read_bytes(std::size_t file, std::int64_t at, std::span<char> bytes);

  std::filesystem::path path_;
  bool is_gguf_;
  std::vector<std::filesystem::path> files_;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::string> metadata_;
  std::set<std::string> differing_keys_;
  // One file is open at a time, as a model may have more than a process may open.
  std::optional<std::size_t> open_;
  std::ifstream stream_;
};

}  // namespace tilewright::gen
