// A matmul with block-quantized weights, on the ordinary walker. The stock library and compiled programs both
// run theirs through this.
//
// It first brings the lhs into the form that the kernels read, for all threads to share. So that the
// workspace need not grow with m, that is done for one band of rows after another, and each band is a walk of
// its own.
#pragma once

#include "contract/block_table.h"
#include "contract/blocking.h"
#include "tilewright/context.h"

namespace tilewright::detail {

/// Refuses a BlockRhs that holds no matrix, and otherwise gives its size.
inline Status measure_matrix(const char* operation, const BlockMatrix& matrix, int64_t& bytes) {
  if (matrix.table != nullptr) return measure_blocks(operation, matrix.layout, bytes);
  return Status::error(StatusCode::invalid_argument, "%s: the rhs holds no matrix", operation);
}

/// The packed matrix as an operand. Only the address of a block's start in a panel's first column is true.
Operand operand_of(const BlockLayout& layout, Address data);

/// Expands blocks of a packed matrix as one rule's kernels read them.
struct Expansion : CodedRhs {
  Expansion(const BlockLayout& layout, Address data, const MatmulRule& rule);

  Operand packed;
  BlockCoding coding;
  bool to_floats;
  Kernel kernel = nullptr;
};

class BlockWalk {
 public:
  /// The contraction has a lhs of f32, f16 or bf16, extents, and a `finish`. It has no start and no out, and
  /// its rhs is ignored. The rules are for this coding, and the last matches every call. All must outlive
  /// this.
  BlockWalk(const Contraction& contraction, const BlockLayout& layout, Address packed,
            std::span<const MatmulRule> rules, int threads);
  BlockWalk(const BlockWalk&) = delete;
  BlockWalk& operator=(const BlockWalk&) = delete;

  /// One of those that it was given.
  const MatmulRule& rule() const { return rule_; }

  /// From a cache line boundary.
  int64_t workspace_bytes() const;

  /// The strategy has that rule, and movers for 2 and 4 bytes. The context supplies only the threads.
  void run(const Strategy& strategy, const Context& context, std::byte* workspace);

 private:
  /// What the walker sees of one band, whose lhs is at `memory`.
  Contraction band_of(int64_t rows, Address memory) const;
  void prepare_band(const Strategy& strategy, const Context& context, const Operand& source, Span rows,
                    Address memory) const;
  void prepare_row(const Strategy& strategy, const Operand& source, int64_t row, Address to) const;

  const Contraction& contraction_;
  const MatmulRule& rule_;
  MatmulRule adapted_;
  Expansion expansion_;
  int threads_;
  int64_t row_bytes_ = 0;  // of the prepared lhs; 0 if the kernels read the caller's
  int64_t band_rows_;
};

}  // namespace tilewright::detail
