// The passes. A pass rewrites a lowered kernel, to do something that Halide has no scheduling directive for.
// None changes which values the kernel computes, apart from the order in which it adds them.
//
// A pass finds its place by the shape of Halide's output, which a new release or a new schedule may change.
// So if it finds nothing, it throws std::runtime_error with its own name and the kernel's. Run one only where
// its comment says that it is sure to match, or else pass Match::optional and say why. The scheduling folder
// decides that.
//
// A pass may use the fields of the kernel. A loop is named by the Var or RVar that the schedule gave it, and
// a "turn" is one iteration of it. Halide removes a loop that it knows to have only one turn.
//
// To add a pass, declare it here and derive a class from ir::Pass in a new file of the passes folder.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "halide/lowered_kernel.h"

namespace tilewright::gen {

/// Replaces the halide_buffer_t of each buffer by its bare address, a variable that address_variable names.
/// Also throws if the kernel reads anything else from such a struct. KernelBuilder runs this on every
/// pipeline, and it always matches, since a pipeline has an output.
void drop_buffer_structs(LoweredKernel& kernel);
std::string address_variable(const std::string& buffer);

// TailStrategy::PredicateLoads masks every load in the tail, but only vectors in memory need that. Any other
// mask costs an instruction in the inner loop.

/// Removes the masks from loads of a Func that is stored in registers. It matches if such a tail has one.
void unmask_registers(LoweredKernel& kernel, Match match = Match::required);

/// Removes the masks from scalars that are loaded and broadcast. That is safe because no kernel is called
/// with an empty extent, so the first lane is always in bounds. It matches if such a tail has one.
void unmask_broadcasts(LoweredKernel& kernel, Match match = Match::required);

/// Replaces the masked stores of `func`, which each write their first `lanes`, by ordinary stores of whole,
/// half, quarter and smaller vectors. It matches if `func` has such a store and no loops.
void store_in_pieces(LoweredKernel& kernel, const Halide::Func& func, const Halide::Expr& lanes);

/// Every target shuffles cheaply within this many bytes.
inline constexpr int kLaneBytes = 16;

/// Adds up the lanes of a float vector half against half, where Halide would add them one by one. Several
/// such sums in one vector share their shuffles. It matches if the schedule vectorizes a float sum over two
/// or more terms into one number, or into several if both counts are powers of two.
void add_lanes_in_halves(LoweredKernel& kernel, Match match = Match::required);

/// Adds the four products of a u8 and an i8 that make each lane of a dot product as two pairs, in 16 bits,
/// which x86 has an instruction for. The caller knows that no pair overflows.
void add_pairs_narrowly(LoweredKernel& kernel, Match match = Match::required);

/// The k that an instruction of kByteMatrixProduct takes.
inline constexpr int kSquareDepth = 8;

/// Multiplies two rows by two columns in each instruction, on a machine with kByteMatrixProduct. `sums` is
/// i32, in registers, and only ever accessed in vectors of four columns. It matches if an update adds
/// kSquareDepth products of i8 to each lane, whose one factor is the same for all of a row.
void multiply_in_squares(LoweredKernel& kernel, const Halide::Func& sums, int rows, int columns,
                         Match match = Match::required);

/// Selects that instruction for sums in 16 bits of two such products. The caller knows that none overflows.
void multiply_byte_pairs(LoweredKernel& kernel);

/// Shifts vectors of bytes as 16-bit words, and masks them. For Zen 4, LLVM would take an instruction of
/// GFNI, which Cascade Lake lacks. It matches if a vector of u8 is shifted by a constant.
void shift_bytes_in_pairs(LoweredKernel& kernel, Match match = Match::required);

/// Aligns the stack frame. LLVM does not for spilled vectors alone, and then half of them may straddle two
/// cache lines, depending on the caller. It always matches.
void align_spills(LoweredKernel& kernel, int vector_bytes);

/// Keeps each addition to `sums`, which are integers in registers, in its place. LLVM would gather a chain of
/// them at its end, and spill the operands that wait for it. It matches if an update adds or subtracts.
void add_in_order(LoweredKernel& kernel, const Halide::Func& sums, Match match = Match::required);

struct MaskedTurn {
  std::vector<Halide::ImageParam> buffers;
  Halide::Expr lanes;
};

/// Unless `lanes` is 0, follows `loop` with one more turn, which reads only the first `lanes` of each vector
/// from the buffers, and takes the others for 0. It matches if the loop's extent is not a constant.
void add_masked_turn(LoweredKernel& kernel, const std::string& loop, const MaskedTurn& turn);

struct Prefetch {
  Halide::Expr address;  // UInt(64), of the first step's lines
  Halide::Expr stride;   // bytes from one step's lines to the next one's
  int steps;             // in one turn
  int lines;             // adjacent cache lines for each step
  int cache;             // the level to fetch into, from 1 to 3
};

/// Starts each turn of `loop` with the prefetches for its steps. Halide's own prefetch is always
/// non-temporal, which keeps a line out of the very caches that it is wanted in. It matches if the loop's
/// extent is not a constant.
void insert_prefetch(LoweredKernel& kernel, const std::string& loop, const Prefetch& prefetch);

/// One row for each turn. Strides count elements.
struct RowCopy {
  Halide::ImageParam from;
  Halide::Expr from_stride;
  Halide::Expr to;  // a UInt(64) address
  Halide::Expr to_stride;
  int columns;
  int lanes;  // of each load and store; it divides the columns
};

/// Starts each turn of `loop` by copying its row. LLVM merges these loads with the loop's own. It matches if
/// the loop's extent is not a constant.
void insert_copy(LoweredKernel& kernel, const std::string& loop, const RowCopy& copy);

/// A case in which one turn reads a buffer in runs of adjacent elements.
struct AdjacentRuns {
  Halide::Expr near;  // the field that holds the stride from one load to the next within a run
  int group;          // the elements in one load, so the case is that `near` equals this
  int loads;          // in one run
  Halide::Expr far;   // the field that holds the stride from one run to the next
};

/// Gives the kernel a copy of its body for each case, and takes the first whose condition holds. In that
/// copy, one load fetches a whole run, and each of the old loads is a slice of it. Every case must match, and
/// does if `loop` reads the buffer as it says and may have two or more turns with no test for a tail.
void read_by_lanes(LoweredKernel& kernel, const std::string& loop, const Halide::ImageParam& buffer,
                   const std::vector<AdjacentRuns>& cases, Match match = Match::required);

/// The loop over bursts that add_bursts makes.
inline constexpr const char* kBurstLoop = "burst";

struct Bursts {
  std::vector<Halide::Expr> strides;  // fields of the kernel
  int turns;                          // in one burst
  Halide::Expr condition;
};

/// If the condition holds and one of the strides is 1, takes several turns of `loop` at once, in a copy where
/// that stride is a constant. Stepping addresses is otherwise a quarter of a small kernel's instructions. The
/// turns that are left over stay in a loop of the same name, which counts from 0 again. It matches if the
/// loop's extent is not a constant.
void add_bursts(LoweredKernel& kernel, const std::string& loop, const Bursts& bursts);

/// Some bits of an element's number in a tile, each as a mask. They describe a vector: the first is the one
/// that changes from each position to the next. The bits that are left out tell the vectors apart.
using Bits = std::vector<int>;

/// How a tile passes through registers. All sizes count elements, and are powers of two.
struct ShuffleNetwork {
  int elements;
  /// From the vectors that are loaded to those that are stored. Each has at most one bit that the one before
  /// it lacks, so that a shuffle has at most two inputs.
  std::vector<Bits> layouts;
  int load_stretch;   // that are adjacent where they are read
  int store_stretch;  // that are adjacent where they are written
};

/// Replaces `loop`, which copies one element of a tile in each turn, by dense loads, shuffles and dense
/// stores. It takes every address from the loop. It matches if the tile has two or more elements, and also
/// throws if the loop does anything but copy.
void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleNetwork& network);

/// The number of the element at each position of a vector, or kAnyElement where that does not matter.
using Elements = std::vector<int>;
inline constexpr int kAnyElement = -1;

/// How a tile of any size passes through registers: as layers of vectors, each shuffled from a few of the
/// layer before. The first layer is loaded, and the last is stored in order. In those two, the elements of a
/// vector are adjacent in memory, and a position that holds any element lies within the tile too. So a later
/// store must cover such a position.
using ShuffleLayers = std::vector<std::vector<Elements>>;

/// As the other shuffle_tile.
void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleLayers& layers);

/// Cuts every store into streaming ones of `piece_bytes`, which bypass the caches. Each must be aligned to
/// that size. The kernel needs the back end of stream_backend.h. It matches if the kernel has a store, and
/// also throws if one is not a dense vector of whole pieces.
///
/// A kernel that shuffles must give `zero`, a field that holds 0, to hide its shuffles behind. LLVM would
/// fold some into their stores, which then no longer stream. A line that gets both kinds is fifty times as
/// slow.
void stream_stores(LoweredKernel& kernel, int piece_bytes, const Halide::Expr& zero = {});

/// A loop whose every turn gathers vectors down the rows of a buffer, with one cell from each row.
struct TransposedReads {
  Halide::ImageParam buffer;
  Halide::Expr row;   // the field that holds the stride between rows
  Halide::Expr step;  // the field that holds the stride from one turn to the next
  int group;          // the adjacent elements of each row that one turn reads
  int cell;           // those of them that are in one vector
  int rows;           // in a vector
  int vectors;        // that lie above one another
  /// For a tile of one vector's rows, whose elements are numbered by their cell, their row and then their
  /// column.
  ShuffleNetwork network;
};

/// Where `step` equals `group`, takes as many turns at once as the tile is wide: it loads a stretch of each
/// row, and transposes those in registers. The turns that are left over still gather. It matches if the
/// loop's extent is not a constant.
void read_transposed(LoweredKernel& kernel, const std::string& loop, const TransposedReads& reads);

// make_module runs these two on every kernel of a machine that wants them.

/// Converts between f16 and f32 with Arm's instructions, in place of a dozen integer ones.
void convert_halves(LoweredKernel& kernel, Match match = Match::required);

/// Turns each sum with a product of floats into the multiply-add of WebAssembly's relaxed SIMD. Like any
/// other fused one, that may round once where the two rounded twice.
void fuse_relaxed(LoweredKernel& kernel, Match match = Match::required);

}  // namespace tilewright::gen
