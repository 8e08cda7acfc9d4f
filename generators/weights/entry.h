// A tensor of the file that `tilewright pack` writes, and how it is made from those of the model.
#pragma once

#include <string>
#include <vector>

#include "weights/model.h"

namespace tilewright::gen::packing {

/// One of the model's tensors.
struct Part {
  const Model::Tensor* tensor;
  /// How a plain matrix is stored.
  bool is_k_by_n = false;

  // These three are for a matrix.
  std::int64_t k() const { return extent(0); }
  std::int64_t n() const { return extent(1); }
  ElementType type() const { return tensor->packed ? tensor->packed->type : *tensor->dtype->type; }

 private:
  std::int64_t extent(int d) const {
    if (const auto& layout = tensor->packed) return d == 0 ? layout->k : layout->n;
    if (const auto& layout = tensor->packed_blocks) return d == 0 ? layout->k : layout->n;
    return tensor->shape[is_k_by_n ? d : 1 - d];
  }
};

enum class Method : std::uint8_t {
  plain,        // the values in their order, as the entry's dtype
  keep_packed,  // the bytes of a packed matrix, unchanged
  pack,         // tiles of the entry's dtype
  pack_blocks,  // raw blocks, rearranged
  quantize,     // blocks, from floats
};

struct Entry {
  std::string name;
  /// Several are joined: matrices side by side, and plain tensors along their first dimension.
  std::vector<Part> parts;
  Method method = Method::plain;
  /// Of the values that Method::plain and Method::pack write.
  const detail::Dtype* dtype = nullptr;
  /// Set for a matrix in tiles or in blocks. Until the entries are joined, there is only the format of the
  /// blocks.
  std::optional<PackedLayout> packed = {};
  std::optional<BlockLayout> blocks = {};
  /// What the user should know of how it is treated, if anything.
  std::string note = {};

  /// What a part adds to the dimension along which they are joined.
  std::int64_t width_of(const Part& part) const {
    return method == Method::plain ? part.tensor->shape[0] : part.n();
  }
};

}  // namespace tilewright::gen::packing
