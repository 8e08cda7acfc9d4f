// Copies rectangles between operands, which is how the walker packs, pads and unpacks.
#pragma once

#include "contract/move_table.h"
#include "contract/operand.h"
#include "layout/move.h"

namespace tilewright::detail {

/// Copies the elements at the same indices, however each side is tiled.
void copy_block(const Movers& movers, const Operand& from, const Operand& to, Span rows, Span columns);

void zero_block(const Movers& movers, const Operand& to, Span rows, Span columns);

/// Copies, and zeroes the rest of the last tiles. A tile of 1 leaves that side unpadded.
void pack_block(const Movers& movers, const Operand& from, const Operand& to, Span rows, Span columns,
                int64_t tile_rows, int64_t tile_columns);

}  // namespace tilewright::detail
