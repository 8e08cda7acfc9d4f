// The scheduling step that transposes a tile in registers.
//
// Left to itself, Halide interleaves whole vectors, which crosses 128-bit lanes at every step, and gathers
// element by element when rows are shorter than a vector. This step instead replaces the loop over a tile by
// dense loads, a network of two-input shuffles that stay within lanes where they can, and dense stores. It
// takes every address from the statement that it replaces, and so defines no value.
#pragma once

#include <Halide.h>

#include "contract/move_table.h"
#include "halide/passes.h"

namespace tilewright::gen {

/// Fuses the dimensions of a tile into the one loop that transpose_in_registers looks for. They are the
/// elements of a cell, then the row, then the column. Those two may come bit by bit.
void mark_tile(Halide::Func copy, const std::vector<Halide::Var>& dims);

/// How such a tile passes through vectors of at most `vector_bytes`.
ShuffleNetwork transposing_network(const detail::TransposeTile& tile, int element_bytes, int vector_bytes);
ShuffleLayers transposing_layers(const detail::OddTile& tile, int element_bytes, int vector_bytes);

/// Rewrites the marked loop of a lowered copy, with vectors of at most `vector_bytes`.
void transpose_in_registers(LoweredKernel& kernel, const detail::TransposeTile& tile, int element_bytes,
                            int vector_bytes);
void transpose_in_registers(LoweredKernel& kernel, const detail::OddTile& tile, int element_bytes,
                            int vector_bytes);

}  // namespace tilewright::gen
