// The scheduling steps of the kernels for block-quantized weights.
#pragma once

#include "algorithms/blocks.h"
#include "halide/lowered_kernel.h"
#include "rules/targets.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {

/// The columns that a kernel of one row has in registers at once.
int row_pass_columns(const TileShape& shape);

/// The way that the machine's instructions suit.
ByteSums byte_sums_for(const Machine& machine);

/// `matmul.sums` is one tile, of the shape's rows and columns. Its dot_group is the run of the codes.
void schedule_block_tile(BlockMatmulAlgorithm& matmul, const TileShape& shape, const Machine& machine);

/// The Func that stores such a tile. It is `matmul.sums`, unless those can stay in registers until the end.
Halide::Func schedule_block_out(BlockMatmulAlgorithm& matmul, const TileShape& shape, const Machine& machine);

/// As schedule_block_tile, for a lhs of floats, whose kernel decodes each weight as it multiplies.
void schedule_decoding_tile(MatmulAlgorithm& matmul, const TileShape& shape);

/// The one row of a tile, as (column, panel).
Halide::Func by_panels(Halide::Func row, const TileShape& shape);

/// `to` is (n, line, group, panel), with constant extents for the first two.
void schedule_expansion(Halide::Func& to, int lanes, bool is_floats);

/// The three parts are outputs.
void schedule_quantizing(QuantizeGroups& quantize, int group, int lanes);

}  // namespace tilewright::gen
