// A packed rhs, which is either tiles of plain elements or block-quantized.
#pragma once

#include <optional>

#include "arrays.h"
#include "tilewright/c_blocks.h"
#include "tilewright/c_weights.h"

namespace tilewright::python {

/// The C functions for one type of rhs, but for the matmuls, whose options differ.
struct RhsFunctions {
  tilewright_type type;
  decltype(&tilewright_preferred_layout_f32) preferred_layout;
  decltype(&tilewright_pack_rhs_into_f32) pack_into;
  decltype(&tilewright_unpack_rhs_f32) unpack;
  decltype(&tilewright_read_columns_f32) read_columns;
  decltype(&tilewright_weights_rhs_f32) from_weights;
};

inline constexpr RhsFunctions kRhsFunctions[] = {
#define TILEWRIGHT_ROW(name, ...)      \
  {types::name,                        \
   tilewright_preferred_layout_##name, \
   tilewright_pack_rhs_into_##name,    \
   tilewright_unpack_rhs_##name,       \
   tilewright_read_columns_##name,     \
   tilewright_weights_rhs_##name},
    TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
};

/// Every format, as the C functions take a list of them.
inline constexpr const tilewright_block_kernels* kBlockKernels[] = {
#define TILEWRIGHT_ROW(name, ...) &tilewright_packing_kernels_##name,
    TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
        nullptr};

/// Throws TypeError if no rhs has that type.
const RhsFunctions& rhs_functions(const char* operation, tilewright_type type);

/// It never changes. Exactly one of `tiles` and `blocks` is set.
struct Matrix {
  int64_t k() const { return tiles ? tiles->layout.k : blocks->layout.k; }
  int64_t n() const { return tiles ? tiles->layout.n : blocks->layout.n; }
  /// Of the values that it stands for.
  tilewright_type type() const { return tiles ? tiles->layout.type : TILEWRIGHT_F32; }

  nb::object owner;  // of the packed bytes
  std::optional<tilewright_packed_rhs> tiles = {};
  std::optional<tilewright_block_rhs> blocks = {};
};

}  // namespace tilewright::python
