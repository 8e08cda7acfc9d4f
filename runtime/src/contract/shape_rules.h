// The shapes that pack, unpack, pad and transpose give, and when they are valid: one definition, for calls
// and for the compiler. "Plain" is the side that is not packed: pack's source, or unpack's out.
//
// The compiler passes Sizes::partly_known, and kDynamic for an extent, tile or amount that it does not know.
// Whatever depends on one is then not checked, and is inferred as kDynamic. The call checks the rest.
#pragma once

#include "contract/basics.h"
#include "tilewright/layout.h"

namespace tilewright::detail {

enum class Sizes : bool { known, partly_known };

enum class Padding { not_needed, unknown, needed };

/// Checks the attributes, and writes the least packed shape: plain.size() + tiling.tiles.size() extents,
/// which is at most kMaxRank.
Status infer_packed_shape(const char* operation, List plain, const TilingLists& tiling, int64_t* packed,
                          Sizes sizes = Sizes::known);

/// Whether `packed` has a partial or a spare tile. The shapes have passed check_unpack_shapes.
Padding padding_of(List plain, const TilingLists& tiling, List packed);

Status check_pack_shapes(List plain, const TilingLists& tiling, List packed, bool has_padding_value,
                         Sizes sizes = Sizes::known);
Status check_unpack_shapes(List plain, const TilingLists& tiling, List packed, Sizes sizes = Sizes::known);

/// Checks the amounts, and writes source.size() extents, which is at most kMaxRank.
Status infer_padded_shape(List source, List low, List high, int64_t* padded, Sizes sizes = Sizes::known);
Status check_pad_shapes(List source, List low, List high, List out, Sizes sizes = Sizes::known);

Status check_transpose_shapes(List source, List permutation, List out, Sizes sizes = Sizes::known);

/// Refuses a negative extent, and more than kMaxRank of them.
Status check_shape(const char* operation, const char* name, List shape, Sizes sizes = Sizes::known);

/// The plain dimension whose tiles packed dimension `outer` counts.
inline int plain_dim_of(const TilingLists& tiling, int outer) {
  return tiling.permutation.empty() ? outer : static_cast<int>(tiling.permutation[outer]);
}

/// Where plain dimension `dim` is among the tiles, or -1 if it is not tiled.
inline int tile_index_of(const TilingLists& tiling, int dim) {
  int i = static_cast<int>(tiling.positions.size()) - 1;
  while (i >= 0 && tiling.positions[i] != dim) --i;
  return i;
}

}  // namespace tilewright::detail
