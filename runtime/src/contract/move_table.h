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
  std::uint64_t bits;                  // what a fill stores, and 0 for a kernel that streams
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

/// A transpose with one size that is no power of two: its cell, or the side that is dense. Sizes count
/// elements and cells. Its rows are `row_from[0]` apart, and its columns `column_to[0]`.
struct OddTile {
  /// The side of the move on which the tile is all one stretch.
  enum class Dense : int32_t { neither, from, to };

  int32_t cell = 0;
  int32_t rows = 0;
  int32_t columns = 0;
  Dense dense = Dense::neither;
};

struct OddKernel {
  OddTile tile;
  Kernel kernel;
};

/// The arguments of a kernel that copies whole cache lines with streaming stores. `to` starts a line.
struct StreamArguments {
  Address from;
  Address to;
  Address prefetch;       // is fetched into the second-level cache with the first line,
  int32_t prefetch_step;  // and the address so many bytes further with each next one
  int32_t lines;
};

/// A move kernel that streams does so in pieces of this size, each aligned to it. That is all the alignment
/// that malloc promises, and the CPU joins such pieces into whole lines if they come in order.
inline constexpr int kStreamedPieceBytes = 16;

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
  int64_t least_l2s = 0;           // like `least_bytes`, in multiples of the second-level cache
  bool streams = false;            // the result is written past the caches
  bool stages = true;              // and may go through a buffer for no other reason
  int64_t read_streams = 0;        // a block reads at most so many stretches, if that writes whole lines

  bool takes(int64_t bytes, int64_t l2_bytes) const {
    return bytes <= most_bytes && bytes >= least_bytes && bytes >= least_l2s * l2_bytes;
  }
};

/// The first kernel or rule that fits is used. The last run is one element, and the last walk takes any size
/// and does not stream.
struct Mover {
  Isa isa;
  int element_bytes;
  std::span<const RunKernel> copies;
  std::span<const RunKernel> fills;
  std::span<const TransposeKernel> transposes;
  std::span<const WalkRule> walks;
  Cpu cpu = Cpu::other;     // the family that the walks were tuned for
  Kernel stream = nullptr;  // without one, the rules that stream are passed over
  std::span<const OddKernel> odd_tiles = {};
  /// Kernels that stream what they move, and so need no buffer. Its run of one element has no kernel.
  const Mover* streamed = nullptr;
  int source_bytes = element_bytes;  // differs only where the copies convert
};

struct MoveTable {
  std::span<const Mover> movers;  // best first
  std::span<const tilewright_rule> tuned_rules = {};
};

// Parts of the tables of tilewright/layout.h, for apps that need less.

/// Without odd tiles, for which a program has its own kernels, and without the kernels that stream.
extern "C" const MoveTable tilewright_program_move_1, tilewright_program_move_2, tilewright_program_move_4,
    tilewright_program_move_8;
/// Also without the transposes of cells that are wider than an element and than a dot product's group.
extern "C" const MoveTable tilewright_matmul_move_1, tilewright_matmul_move_2, tilewright_matmul_move_4,
    tilewright_matmul_move_8;
/// Without any transposes, so those go one element at a time.
extern "C" const MoveTable tilewright_run_move_1, tilewright_run_move_2, tilewright_run_move_4,
    tilewright_run_move_8;

/// The best Mover for `isas`, or null.
const Mover* select_mover(const MoveTable& table, IsaSet isas);

/// The movers of one instruction set by element size; null for sizes that the types do not have.
struct Movers {
  const Mover* by_log_bytes[4] = {};

  const Mover& of(ElementType type) const { return *by_log_bytes[__builtin_ctz(size_of(type))]; }
};

}  // namespace tilewright::detail
