// Chooses the rule for a contraction, and says which operands its kernels can read where they lie.
#pragma once

#include <span>

#include "contract/contraction.h"

namespace tilewright::detail {

/// The Form bits of a strided matrix. A single row or column is in order only if its one stride is.
[[gnu::always_inline]] inline unsigned form_of(int64_t rows, int64_t columns, int64_t row_stride,
                                               int64_t column_stride) {
  const bool plain = columns == 1 || column_stride == 1;
  const bool transposed = rows == 1 || row_stride == 1;
  if (rows == 1 || columns == 1) return plain && transposed ? kPlain | kTransposed : kStrided;
  return plain ? kPlain : transposed ? kTransposed : kStrided;
}

/// Of a matrix that has one stride of 1, and so one other.
inline bool is_aliased(int64_t row_stride, int64_t column_stride, int element_bytes) {
  const auto stride = static_cast<std::uint64_t>(column_stride == 1 ? row_stride : column_stride);
  return stride != 0 && stride * element_bytes % kAliasingBytes == 0;
}

/// aliased() gives the Aliased bits, which few rules ask for.
template <class GetAliased>
[[gnu::always_inline]] inline bool matches(const MatmulRule& rule, const int64_t* extent, unsigned lhs_form,
                                           unsigned rhs_form, const GetAliased& aliased) {
  const auto holds = [&](Loop loop) {
    return extent[loop] <= rule.when[loop].most && extent[loop] >= rule.when[loop].least;
  };
  return (rule.when_rhs & rhs_form) != 0 && (rule.when_lhs & lhs_form) != 0 && holds(kM) && holds(kN) &&
         holds(kK) && (rule.when_aliased == 0 || (rule.when_aliased & aliased()) != 0);
}

/// Whether a matrix with these strides is better seen as its transpose. That holds for out, since kernels
/// want its columns adjacent, and for the lhs where out is a single column, which is then computed as a
/// single row.
inline bool runs_down_columns(int64_t row_stride, int64_t column_stride) {
  return row_stride == 1 && column_stride != 1;
}

/// Sums along k are not one chain, which is what makes a row's bits independent of the others. Integers have
/// the same bits in any order.
inline bool may_take_prepacked(const MatmulRule& rule) {
  return rule.kind != KernelKind::along_k || rule.sum == ElementType::i32;
}

/// The rule whose layout a k x n rhs is packed in: the one that a tall lhs would get.
inline const MatmulRule& rule_for_packing(std::span<const MatmulRule> rules, int64_t k, int64_t n) {
  const int64_t extent[3] = {INT32_MAX, n, k};
  for (const MatmulRule& rule : rules) {
    if (n >= 0 && k >= 0 && matches(rule, extent, kPlain, kPacked, [] { return 0; }) &&
        may_take_prepacked(rule) && !rule.transposes)
      return rule;
  }
  return rules.back();
}

/// Directs a contraction with no epilogue to `out`, and turns it into the equal one that the stock library
/// chooses a rule for: its transpose, or one tall matrix in place of a batch.
void as_stock_library_sees(Contraction& contraction, const Operand& out);

/// Turns it into the product whose result is the transpose. Its `finish` is the caller's to change.
void transpose(Contraction& contraction);

/// The first rule whose conditions hold and that can read a prepacked rhs; or null.
const MatmulRule* select_rule(std::span<const MatmulRule> rules, const Contraction& contraction);

/// The width of the rule's tiles on this rhs: its own, unless a prepacked rhs is cut differently.
int64_t tile_columns(const MatmulRule& rule, const Contraction& contraction);

/// Whether each tile of the rule spans several panels of this rhs.
inline bool spans_panels(const MatmulRule& rule, const Operand& rhs) {
  return rule.panel != 0 && rhs.columns.tile == rule.panel;
}

// Whether the kernels can take whole tiles of an operand in place.
bool rule_reads_lhs(const MatmulRule& rule, const Operand& lhs);
bool rule_reads_rhs(const MatmulRule& rule, const Operand& rhs, int64_t columns, int64_t tile_n);
bool rule_reads_sums(const MatmulRule& rule, const Operand& sums, int64_t columns, int64_t tile_n);

/// The strides between tiles of k, and within one. The axis has passed the test above.
struct DepthStrides {
  int64_t step;
  int64_t inner;
};

inline DepthStrides depth_strides(const Axis& axis, int64_t tile_k) {
  return {axis.tile == 0 ? axis.inner * tile_k : axis.outer, axis.inner};
}

}  // namespace tilewright::detail
