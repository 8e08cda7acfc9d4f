// What the kernels of a block-quantized matmul and its walk agree on, beyond the packed layout.
//
// Its tile kernels take TileArguments like any other, and a step is one group. The lhs is either floats, or
// quantized rows. The rhs is the packed matrix, its expanded form, or panels of floats. Strides count bytes,
// except those of floats. A kernel computes whole panels, so its sums must have room for them.
#pragma once

#include "contract/block_coding.h"
#include "contract/matmul_table.h"

namespace tilewright::detail {

// A quantized row of the lhs is its groups in order. A group is an i8 for each element, and then these 4-byte
// fields, which generators/algorithms/blocks.h explains. Only a coding with a shift has the last.
enum LhsField : std::uint8_t { kLhsScale, kLhsStart, kLhsSum };
inline constexpr int kLargestLhsCode = 127;
constexpr int lhs_field_at(const BlockCoding& coding, LhsField field) { return coding.group + 4 * field; }
constexpr int lhs_group_bytes(const BlockCoding& coding) {
  return lhs_field_at(coding, coding.shift != Shift::none ? kLhsSum : kLhsStart) + 4;
}

/// The kernels that follow a block rule's tile kernels, in the places that Helper names for other rules.
/// Those that the rule never needs are null. The first three take StageArguments.
enum BlockHelper : std::uint8_t {
  // Of one row, whose `columns` count groups. `to` is its first code, and `row_scale`, `row_zero` and `other`
  // are its first fields.
  kQuantizeLhs,
  kWidenF16,
  kWidenBf16,
  kExpandRhs,  // into the expanded form for a quantized lhs, and otherwise into floats
  kBlockHelperCount
};
static_assert(int{kBlockHelperCount} <= int{kHelperCount});

inline int place_of(const MatmulRule& rule, BlockHelper helper) { return rule.helper(kConvertLhs) + helper; }

struct ExpandArguments {
  Address from;  // a block of the first panel
  Address to;
  int32_t first_group;  // counted from that block
  int32_t groups;
  int32_t panels;
  int32_t block_bytes;
  int32_t from_panel;  // in bytes
  int32_t to_panel;    // in 32-bit words
};

/// The type that stands for block-quantized weights where an element type is asked for.
inline constexpr ElementType kBlockBytes = ElementType::u8;

/// The entries of `products` are for an i8 lhs, which is a quantized one, and for an f32 lhs.
struct CodingTable {
  BlockCoding coding;
  MatmulTable products;
};

struct BlockTable {
  BlockFormat format;
  std::span<const CodingTable> codings;

  /// The layout is valid, and of this format.
  const MatmulTable& products_for(const BlockLayout& layout) const {
    const CodingTable* found = codings.data();
    while (found->coding != coding_of(layout)) ++found;
    return found->products;
  }
};

}  // namespace tilewright::detail
