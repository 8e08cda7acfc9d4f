// What the C and the C++ interfaces to a weights file share.
#pragma once

#include "tilewright/c_weights.h"
#include "tilewright/weights.h"
#include "weights/header.h"

namespace tilewright::detail {

/// A tensor that is not packed, has an ElementType and is aligned for it.
struct PlainTensor {
  const void* data = nullptr;
  ElementType type = {};
  std::span<const int64_t> shape;
};

Result<PlainTensor> find_plain(const WeightsFile* file, std::string_view name);

/// The same matrix in `layout`, written to `memory`, which has room for it.
Status repack(const MatmulTable& table, const PackedMatrix& from, const PackedLayout& layout, void* memory,
              const Context& context);

/// Behind every tilewright_weights_rhs_TYPE.
tilewright_status find_rhs_for_c(const tilewright_weights* weights, const MatmulTable& table,
                                 const char* name, const tilewright_context* context,
                                 tilewright_packed_rhs* packed);

/// A dense matrix.
inline AnyView matrix_view(const void* data, ElementType type, int64_t rows, int64_t columns) {
  AnyView result = view(static_cast<const float*>(data), {rows, columns});
  result.type = type;
  return result;
}

}  // namespace tilewright::detail
