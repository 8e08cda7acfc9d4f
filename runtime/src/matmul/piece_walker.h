// One worker's walk over one piece of the result. Private to the walker: see walker.h.
#pragma once

#include "contract/blocking.h"
#include "contract/cover.h"
#include "matmul/block_copy.h"
#include "matmul/lookahead.h"
#include "matmul/shared_rhs.h"
#include "matmul/stage.h"

namespace tilewright::detail {

/// What every piece shares. The operands are those after any whole-tensor packing.
struct Job {
  const Contraction& contraction;
  const Strategy& strategy;
  const Blocking& blocking;
  Operand lhs;
  Operand rhs;
  Operand home;  // unless that is none, or the piece's own
  const SharedRhs* shared_rhs = nullptr;
};

class PieceWalker {
 public:
  PieceWalker(const Job& job, Address scratch, int64_t batch, Span rows, Span columns);
  void run();

 private:
  /// The indices of one block, by Loop.
  struct Block {
    Span of[3];
    int64_t k_index = 0;
  };

  /// What the kernels of one block do with its products: sums = (start + products) + addend. Null is nothing.
  struct Summing {
    const Operand* start;
    const Operand* addend;
    const Operand* sums;

    bool is_fresh() const { return start == nullptr && addend == nullptr; }
  };

  /// An input as the kernels of the current block read it.
  struct Input {
    Operand source;
    Operand current;
    bool copied_by_tile = false;
    Span held_others = {0, -1};  // what the block buffer holds
    Span held_depth = {0, -1};
  };

  // piece_walker.cpp
  Span block_span(Loop loop, int64_t index) const;
  Summing summing_of(const Block& block) const;
  void prepare_lhs(Span rows, Span depth);
  /// Returns how many of the columns it leaves for the kernels to copy.
  int64_t prepare_rhs(const Block& block);

  // piece_tiles.cpp
  void run_block(const Block& block);
  void run_tiles(const Block& block, const Summing& summing, int64_t uncopied);
  void run_one_tile(Span rows, Span columns, Span depth, Summing summing);
  void multiply(const Input& lhs, const Input& rhs, Span rows, Span columns, Span depth, Summing summing);
  void call_kernels(const Operand& lhs, const Operand& rhs, Span rows, Span columns, Span depth,
                    const Summing& summing);
  void cover_tile(TileArguments& arguments, const TileAddresses& corner, const TileSteps& steps, int64_t rows,
                  int64_t columns);
  void call_kernel(Kernel kernel, TileArguments& arguments);
  void call_aimed(Kernel kernel, const TileArguments& arguments) const;
  void finish_tile(const Operand& sums, Span rows, Span columns) const;
  void prefetch_sums(Address first, int64_t rows, int64_t columns) const;

  // zero_points.cpp
  void prepare_zero_points();
  void convert_lhs(Span rows, Span depth);
  void add_line_sums(const Block& block);
  void subtract_zero_points(const Operand& sums, Span rows, Span columns) const;

  Kernel helper(Helper which) const { return strategy_.kernels[rule_.helper(which)]; }

  const Contraction& contraction_;
  const Strategy& strategy_;
  const MatmulRule& rule_;
  const Blocking& blocking_;
  const SharedRhs* shared_rhs_;
  Address scratch_;
  int64_t batch_;
  Span piece_[2];
  Input lhs_;
  Input rhs_;
  Operand start_;
  Operand home_;
  Operand chain_;  // if the blocking keeps one
  Lookahead lookahead_;
  bool corrects_;  // for zero points
  Line lhs_scale_;
  Line lhs_zero_;
};

/// Walks one of the job's pieces, which are numbered matrix by matrix, in that worker's part of the
/// workspace.
void walk_piece(const Job& job, Address workspace, int worker, int64_t piece);

}  // namespace tilewright::detail
