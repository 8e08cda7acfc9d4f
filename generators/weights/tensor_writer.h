// Writes a model's tensor, as it is or packed, a piece at a time. So memory does not grow with the tensor.
#pragma once

#include <iosfwd>

#include "weights/model.h"

namespace tilewright::gen {

/// Null for a type that is no rhs, or that this build leaves out.
const detail::MatmulTable* table_of(ElementType type);

void copy_tensor(Model& model, const Model::Tensor& tensor, std::ostream& stream);

/// As docs/weights.md describes. `is_k_by_n` says how the matrix is stored, unless it is packed already.
void pack_tensor(Model& model, const Model::Tensor& tensor, bool is_k_by_n, const PackedLayout& layout,
                 std::ostream& stream);

}  // namespace tilewright::gen
