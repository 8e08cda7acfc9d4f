// The scheduling steps that turn a matmul into a kernel whose sums stay in registers.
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
  /// The last vector of each row is as wide as the call says.
  bool masked = false;
  int unroll = 1;
  int prefetch_lines = 0;
  int prefetch_cache = 1;
  /// Needs kernels of the rows kind, with a tile_k of 1, no mask and no unrolling.
  bool copies_rhs = false;
};

/// Computes all of `matmul.sums` at `level`, in registers. For a caller that tiles `out` itself.
void schedule_sums(MatmulAlgorithm& matmul, const TileShape& shape, const Halide::LoopLevel& level);

/// `matmul.out` is one tile.
void schedule_tile(MatmulAlgorithm& matmul, const TileShape& shape);

/// Adds up the lanes of a float vector half against half. Halide would add them one by one.
Halide::Internal::Stmt add_lanes_in_halves(const Halide::Internal::Stmt& body);

/// Makes each step of the lowered loop over k fetch its lines from `address` + step * `stride` bytes.
/// Halide's own prefetch is always non-temporal, which keeps a line out of the very caches that it is wanted
/// in.
Halide::Internal::Stmt insert_prefetch(const Halide::Internal::Stmt& body, const TileShape& shape,
                                       const Halide::Expr& address, const Halide::Expr& stride);

/// Makes each step also store the row that it reads of the buffer `rhs`, to `address` + step * `to_step`.
Halide::Internal::Stmt insert_copy(const Halide::Internal::Stmt& body, const TileShape& shape,
                                   const Halide::ImageParam& rhs, const Halide::Expr& from_step,
                                   const Halide::Expr& address, const Halide::Expr& to_step);

}  // namespace tilewright::gen
