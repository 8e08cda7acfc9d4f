// Copies and fills of strided elements: what every pack, unpack and pad comes down to.
//
// Nothing here validates, allocates or starts a thread. Bits move unchanged, and no byte outside the elements
// described is read or written.
#pragma once

#include <cstdint>

#include "contract/basics.h"
#include "contract/move_table.h"
#include "tilewright/layout.h"

namespace tilewright::detail {

/// The most dimensions that one copy or fill may have.
inline constexpr int kMaxMoveRank = 24;

/// One loop of a copy. Strides count elements, and may be negative, zero (source only) or beyond 32 bits.
struct Dim {
  int64_t extent;
  int64_t from;
  int64_t to;
};

/// Copies the elements that `dims` describe, which may come in any order. Rewrites `dims`.
void copy(const Mover& mover, const void* from, void* to, Dim* dims, int rank);

/// The same for a small matrix whose strides are not negative, and whose offsets fit a kernel's index. It is
/// quickest if the stores are adjacent along `inner`.
void copy_matrix(const Mover& mover, Address from, Address to, const Dim& inner, const Dim& outer);

/// Stores the low bytes of `bits` in the elements that the `to` strides describe. Rewrites `dims`.
void fill(const Mover& mover, std::uint64_t bits, void* to, Dim* dims, int rank);

}  // namespace tilewright::detail
