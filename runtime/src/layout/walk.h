// Reduces a copy or a fill to one kernel and a grid of blocks, and walks that grid.
//
// A dimension that the tile does not divide ends with a tile that is shifted inwards, and so stores a few
// elements twice. That tile always belongs to the block before it, so no two blocks store the same element.
#pragma once

#include <cstddef>

#include "contract/move_table.h"
#include "layout/move.h"

namespace tilewright::detail {

/// The first rule that takes a move of this size.
const WalkRule& select_walk(const Mover& mover, int64_t bytes, bool may_stream);

class Walk {
 public:
  /// Both rewrite `dims`. Without a rule, they take the mover's first that does not stream.
  Walk(const Mover& mover, const void* from, void* to, Dim* dims, int rank, const WalkRule* rule = nullptr);
  Walk(const Mover& mover, std::uint64_t bits, void* to, Dim* dims, int rank);

  /// Whether it has a kernel, and that writes long stretches in order, in aligned pieces of
  /// kStreamedPieceBytes. Only known under a rule that streams.
  bool may_stream() const { return may_stream_; }

  int64_t blocks() const { return blocks_; }
  /// The threads that the schedule finds worthwhile; may be 0.
  int64_t useful_threads() const { return blocks_ > 1 ? bytes_ / rule_->thread_bytes : 0; }

  /// Moves the blocks from `first` up to `last`. Other ranges may run at the same time.
  void run(int64_t first, int64_t last) const;
  void run_all() { run(0, blocks_, arguments_); }

 private:
  /// A dimension. Sizes count its steps.
  struct Axis : Dim {
    int64_t tile;    // a power of two
    int64_t block;   // a multiple of the tile
    int64_t blocks;  // the last one takes whatever is left
    int loop;        // the kernel loop that covers a block of it, or -1 if a block is one step
  };

  int simplify(Dim* dims, int rank);
  void add_axis(const Dim& dim, int64_t tile);
  void use_runs(std::span<const RunKernel> kernels, const Dim* dims, int rank, bool contiguous);
  bool use_transpose(std::span<const TransposeKernel> kernels, const Dim* dims, int rank);
  bool use_odd_tile(std::span<const OddKernel> kernels, const Dim* dims, int rank);
  bool writes_in_order(const Dim* dims) const;
  int64_t write_bytes() const;
  bool competes(int64_t Dim::* along, int64_t Dim::* other) const;
  void choose_blocks();
  void extend_block(int64_t bytes, int64_t Dim::* stride);
  void assign_loops();
  void run(int64_t first, int64_t last, MoveArguments& arguments) const;
  void run_block(const int64_t* index, MoveArguments& whole) const;

  Kernel kernel_ = nullptr;
  MoveArguments arguments_;
  const WalkRule* rule_;
  Address from_;
  Address to_;
  int64_t element_bytes_;
  int64_t source_bytes_;
  int64_t bytes_ = 0;
  int64_t blocks_ = 0;
  int rank_ = 0;
  bool may_stream_ = false;
  Axis axes_[kMaxMoveRank];  // in block order, innermost first
};

}  // namespace tilewright::detail
