// Chooses the rule for a contraction, and says which operands its kernels can read where they lie.
#pragma once

#include <span>

#include "matmul/contraction.h"

namespace tilewright::detail {

inline bool sizes_match(const MatmulRule& rule, const int64_t* extent) {
  for (const Loop loop : {kM, kN, kK}) {
    if (extent[loop] > rule.when[loop].most || extent[loop] < rule.when[loop].least) return false;
  }
  return true;
}

/// The first rule whose conditions hold and that can read a prepacked rhs; or null.
const MatmulRule* select_rule(std::span<const MatmulRule> rules, const Contraction& contraction);

/// The width of the rule's tiles on this rhs: its own, unless a prepacked rhs is cut differently.
int64_t tile_columns(const MatmulRule& rule, const Contraction& contraction);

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
