// The data that the generator hands to the runtime for moving elements: kernels, and rules for walking them.
//
// A kernel moves one tile of constant shape, inside kMoveLoops loops whose counts and strides are arguments.
// So a layout, a loop order and a blocking are all run-time data, and only the tile's shape needs a kernel.
#pragma once

#include <cstdint>
#include <span>

#include "contract/basics.h"
#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "contract/kernel.h"
#include "tilewright/layout.h"
#include "tilewright/rule.h"

namespace tilewright::detail {

inline constexpr int kMoveLoops = 4;

/// A transpose reads and writes stretches of at most 2^kMaxStretchBits elements.
inline constexpr int kMaxStretchBits = 8;

/// The arguments of every kernel here. Strides count elements.
struct MoveArguments {
  struct Loop {
    int32_t count;
    int32_t from;
    int32_t to;
  };

  Address from;
  Address to;
  std::uint64_t bits;                  // what a fill stores
  Loop loops[kMoveLoops];              // innermost first
  int32_t row_from[kMaxStretchBits];   // what each bit of a row's number adds to where it is read
  int32_t column_to[kMaxStretchBits];  // and each bit of a column's to where it is written
};

/// Copies or fills `run` adjacent elements, a power of two.
struct RunKernel {
  int32_t run;
  Kernel kernel;
};

/// Reads rows of cells, and writes their columns. A cell is adjacent elements that stay together. Each size
/// is a power of two, and is given as its bits. Since every bit of a row's or a column's number has a stride
/// of its own, a side of the tile may span several short dimensions of a tensor.
struct TransposeTile {
  std::int8_t cell;
  std::int8_t rows;
  std::int8_t columns;
  std::int8_t adjacent_rows;     // so many follow one another where they are read, and share a vector
  std::int8_t adjacent_columns;  // likewise where they are written
};

struct TransposeKernel {
  TransposeTile tile;
  Kernel kernel;
};

/// The side whose addresses a nest of loops visits in ascending order.
enum class Side : std::uint8_t { from, to };

/// How to walk a move of `least_bytes` to `most_bytes`. Nothing here needs a new kernel. Each field is one
/// key of a [[walk]] rule, which docs/schedules.md explains.
struct WalkRule {
  int64_t most_bytes;
  int64_t read_bytes;    // a block reads stretches of this many bytes,
  int64_t write_bytes;   // writes stretches of this many,
  int64_t block_bytes;   // and is extended to this many in all
  Side tile_order;       // of the tiles in a block
  Side block_order;      // of the blocks
  int64_t thread_bytes;  // the least that is worth another thread
  int64_t ways;          // the most stretches that a tile may write to one set of the cache
  bool mirrors;          // swaps read and write, and from and to, if only the reads would compete for a set
  int64_t least_bytes = 0;
  int64_t tile_bytes = INT32_MAX;  // kernels that move more at once are passed over
};

/// The first kernel or rule that fits is used. The last run is one element, and the last walk takes any size.
struct Mover {
  Isa isa;
  int element_bytes;
  std::span<const RunKernel> copies;
  std::span<const RunKernel> fills;
  std::span<const TransposeKernel> transposes;
  std::span<const WalkRule> walks;
  Cpu cpu = Cpu::other;  // the family that the walks were tuned for
};

struct MoveTable {
  std::span<const Mover> movers;  // best first
  std::span<const tilewright_rule> tuned_rules = {};
};

/// The best Mover for `isas`, or null.
const Mover* select_mover(const MoveTable& table, IsaSet isas);

/// The movers of one instruction set by element size; null for sizes that the types do not have.
struct Movers {
  const Mover* by_log_bytes[4] = {};

  const Mover& of(ElementType type) const { return *by_log_bytes[__builtin_ctz(size_of(type))]; }
};

}  // namespace tilewright::detail
