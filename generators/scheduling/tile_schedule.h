// The scheduling steps that turn a matmul into a kernel whose sums stay in registers. These are
// the directives, which come before lowering. tile_passes.h has what comes after it.
#pragma once

#include "algorithms/matmul.h"
#include "contract/matmul_rule.h"

namespace tilewright::gen {

/// Everything that shapes a tile kernel, apart from its types and its machine.
struct TileShape {
  detail::KernelKind kind = detail::KernelKind::rows;
  int rows = 1;
  int columns = 1;
  int tile_k = 1;
  int lanes = 1;
  /// For along_k: how many k one instruction multiplies and adds into each lane.
  int dot_group = 1;
  /// For dot: pairs of products fit 16 bits, and are added in those first.
  bool adds_pairs = false;
  /// The last vector of each row is as wide as the call says.
  bool masked = false;
  /// For along_k: a last step may follow, which is as deep as the call says. Needs no unrolling.
  bool masks_depth = false;
  /// The tile is one column, and its vectors run down it. Its rows are whole vectors.
  bool is_column = false;
  /// For a column: the lhs is transposed already, so its vectors are loaded as they lie.
  bool has_adjacent_rows = false;
  /// If not 0, each run of this many columns lies in a panel of its own.
  int panel = 0;
  /// It goes on to further tiles, as many as the call says.
  bool repeats = false;
  /// It repeats, and has a second, leaner loop for sums that start from zero and have no addend.
  bool is_shallow = false;
  int unroll = 1;
  /// Above 1, the steps in one turn of two more loops, for a lhs with a stride of 1 along k or along m. Needs
  /// kernels of the rows kind, with a tile_k of 1 and no unrolling.
  int burst = 1;
  int prefetch_lines = 0;
  int prefetch_cache = 1;
  /// Needs kernels of the rows kind, with a tile_k of 1, no mask and no unrolling.
  bool copies_rhs = false;

  /// Of the vectors across a row that has no mask. A row that is not whole vectors is one odd vector.
  int vector_width() const { return columns % lanes == 0 ? lanes : columns; }
};

/// The name of the loop over k. A step is one tile of k, and one turn of the loop takes `unroll` steps.
inline constexpr const char* kStepLoop = "step";

/// Computes all of `matmul.sums` at `level`, in registers. For a caller that tiles `out` itself.
void schedule_sums(MatmulAlgorithm& matmul, const TileShape& shape, const Halide::LoopLevel& level);

/// `matmul.out` is one tile. With an epilogue, it reads operands of its own.
void schedule_tile(MatmulAlgorithm& matmul, const TileShape& shape, bool has_epilogue = false);

}  // namespace tilewright::gen
