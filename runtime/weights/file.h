// What the C and the C++ interfaces to a weights file share.
#pragma once

#include "contract/weights_header.h"
#include "tilewright/c_weights.h"
#include "tilewright/weights.h"

struct tilewright_weights {
  tilewright::Weights weights;
};

namespace tilewright::detail {

/// A tensor that is not packed, has an ElementType and is aligned for it.
struct PlainTensor {
  const void* data = nullptr;
  ElementType type = {};
  std::span<const int64_t> shape;
};

Result<PlainTensor> find_plain(const WeightsFile* file, std::string_view name);

/// A block-quantized matrix, with no table yet.
Result<BlockMatrix> find_stored_blocks(const WeightsFile* file, std::string_view name);

/// The same refusal, said of a tensor or a file.
Status about(std::string_view subject, const Status& cause);

/// Refuses the null arguments of a C function.
Status require_all(const tilewright_weights* weights, const char* name, const void* result);

/// Behind every tilewright_weights_rhs_TYPE.
tilewright_status find_rhs_for_c(const tilewright_weights* weights, const MatmulTable& table,
                                 const char* name, const tilewright_context* context,
                                 tilewright_packed_rhs* packed);

}  // namespace tilewright::detail
