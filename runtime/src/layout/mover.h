// The data that the generator hands to the runtime for moving elements: kernels, and rules for walking them.
//
// A kernel moves one tile of constant shape, inside kMoveLoops loops whose counts and strides are arguments.
// So a layout, a loop order and a blocking are all run-time data, and only the tile's shape needs a kernel.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/isa.h"
#include "support/basics.h"
#include "support/kernel.h"

namespace tilewright::detail {

inline constexpr int kMoveLoops = 4;

/// The arguments of every kernel here. Strides count elements.
struct MoveArguments {
  struct Loop {
    int32_t count;
    int32_t from;
    int32_t to;
  };

  Address from;
  Address to;
  std::uint64_t bits;      // what a fill stores
  int32_t from_row;        // between the rows that a transpose reads
  int32_t to_row;          // between the rows that it writes
  Loop loops[kMoveLoops];  // innermost first
};

/// Copies or fills `run` adjacent elements, a power of two.
struct RunKernel {
  int32_t run;
  Kernel kernel;
};

/// The side of a transpose, if any, whose rows are whole and adjacent, so that a vector spans several.
enum class Dense : std::uint8_t { neither, from, to };

/// Reads `rows` rows of `columns` cells, and writes `columns` rows of `rows` cells. A cell is `cell` adjacent
/// elements that stay together. All three are powers of two.
struct TransposeTile {
  int32_t cell;
  int32_t rows;
  int32_t columns;
  Dense dense;
};

struct TransposeKernel {
  TransposeTile tile;
  Kernel kernel;
};

/// The side whose addresses a nest of loops visits in ascending order.
enum class Side : std::uint8_t { from, to };

/// How to walk a move of at most `most_bytes`. Nothing here needs a new kernel.
struct WalkRule {
  int64_t most_bytes;
  int64_t read_bytes;    // a block reads stretches of this many bytes,
  int64_t write_bytes;   // writes stretches of this many,
  int64_t block_bytes;   // and is extended to this many in all
  Side tile_order;       // of the tiles in a block
  Side block_order;      // of the blocks
  int64_t thread_bytes;  // the least that is worth another thread
};

/// The first kernel or rule that fits is used. The last run is one element, and the last walk takes any size.
struct Mover {
  Isa isa;
  int element_bytes;
  std::span<const RunKernel> copies;
  std::span<const RunKernel> fills;
  std::span<const TransposeKernel> transposes;
  std::span<const WalkRule> walks;
};

struct MoveTable {
  std::span<const Mover> movers;  // best first
};

}  // namespace tilewright::detail
