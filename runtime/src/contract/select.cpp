#include "contract/select.h"

#include <algorithm>
#include <utility>

namespace tilewright::detail {
namespace {

/// A kernel's offset is a sum of three such reaches at most, and a fourth along k, which the walker bounds.
bool within_kernel_reach(int64_t count, int64_t stride) {
  return magnitude(stride) <= kMaxKernelOffset && count * magnitude(stride) <= kMaxKernelOffset / 8;
}

/// No kernel is taller, even where a program has made it so to suit its shape.
constexpr int64_t kMostKernelRows = 512;

/// Whether every tile of the rule lies at one stride. One kernel covers at most `most` of it.
bool holds_tiles(const Axis& axis, int64_t tile, int64_t most = kMostKernelRows) {
  return (axis.tile == 0 || axis.tile % tile == 0) && within_kernel_reach(std::min(tile, most), axis.inner);
}

bool holds_depth(const Axis& axis, int64_t tile_k) {
  return (axis.tile == 0 || axis.tile == tile_k) && within_kernel_reach(tile_k, axis.inner) &&
         within_kernel_reach(1, axis.outer);
}

unsigned form_of_operand(const Operand& operand, int64_t rows, int64_t columns) {
  if (operand.rows.tile != 0 || operand.columns.tile != 0) return kPacked;
  return form_of(rows, columns, operand.rows.inner, operand.columns.inner);
}

}  // namespace

void transpose(Contraction& contraction) {
  std::swap(contraction.extent[kM], contraction.extent[kN]);
  contraction.lhs = std::exchange(contraction.rhs, contraction.lhs.transposed()).transposed();
  for (std::optional<Operand>* sums : {&contraction.start, &contraction.out}) {
    if (*sums) *sums = (*sums)->transposed();
  }
}

const MatmulRule* select_rule(std::span<const MatmulRule> rules, const Contraction& contraction) {
  const auto& [m, n, k] = contraction.extent;
  const unsigned lhs = form_of_operand(contraction.lhs, m, k);
  const unsigned rhs = contraction.prepacked ? unsigned{kPacked} : form_of_operand(contraction.rhs, k, n);
  const auto aliased = [&] {
    const auto is = [](const Operand& input, unsigned form) {
      return form != kPacked && is_aliased(input.rows.inner, input.columns.inner, size_of(input.type));
    };
    return (is(contraction.lhs, lhs) ? kAliasedLhs : 0) | (is(contraction.rhs, rhs) ? kAliasedRhs : 0);
  };
  for (const MatmulRule& rule : rules) {
    if (!matches(rule, contraction.extent, lhs, rhs, aliased) ||
        (rule.transposes && !contraction.may_transpose))
      continue;
    if (!contraction.prepacked || contraction.coded_rhs != nullptr) return &rule;
    if (may_take_prepacked(rule) &&
        rule_reads_rhs(rule, contraction.rhs, n, tile_columns(rule, contraction))) {
      return &rule;
    }
  }
  return nullptr;
}

int64_t tile_columns(const MatmulRule& rule, const Contraction& contraction) {
  const int64_t packed = contraction.prepacked ? contraction.rhs.columns.tile : 0;
  const bool suits = packed == 0 || packed == rule.panel || packed % rule.tile[kN] == 0;
  return suits ? rule.tile[kN] : packed;
}

bool rule_reads_lhs(const MatmulRule& rule, const Operand& lhs) {
  const bool needs_adjacent_k = rule.kind == KernelKind::dot || rule.kind == KernelKind::along_k ||
                                (rule.column_rows != 0 && rule.tile[kK] > 1);
  return lhs.type == rule.kernel_lhs && holds_tiles(lhs.rows, rule.tile[kM]) &&
         holds_depth(lhs.columns, rule.tile[kK]) && (!needs_adjacent_k || lhs.columns.inner == 1) &&
         (!needs_adjacent_rows(rule) || lhs.rows.inner == 1);
}

bool rule_reads_rhs(const MatmulRule& rule, const Operand& rhs, int64_t columns, int64_t tile_n) {
  const bool holds_columns = spans_panels(rule, rhs) && tile_n % rule.panel == 0
                                 ? within_kernel_reach(rule.columns[0] / rule.panel, rhs.columns.outer)
                                 : holds_tiles(rhs.columns, tile_n, rule.columns[0]);
  if (!holds_columns || !holds_depth(rhs.rows, rule.tile[kK])) return false;
  if (rule.kind == KernelKind::rows) return rhs.columns.inner == 1 || columns == 1 || tile_n == 1;
  if (rule.kind == KernelKind::along_k) return rhs.rows.inner == 1;
  // These kernels mask only their sums, and load whole vectors of the rhs.
  const int64_t lanes = rule.columns[rule.column_sizes - 1];
  const bool whole_vectors = rhs.columns.tile != 0 ? rhs.columns.tile % lanes == 0
                             : rhs.padded
                                 ? rhs.rows.outer % (lanes * rule.tile[kK]) == 0 && rhs.rows.tile != 0
                                 : columns % lanes == 0;
  return rhs.rows.inner == 1 && rhs.rows.outer % rule.tile[kK] == 0 &&
         (rhs.columns.inner == rule.tile[kK] || tile_n == 1) && (lanes == 1 || whole_vectors);
}

bool rule_reads_sums(const MatmulRule& rule, const Operand& sums, int64_t columns, int64_t tile_n) {
  return holds_tiles(sums.rows, rule.tile[kM]) && holds_tiles(sums.columns, tile_n, rule.columns[0]) &&
         (sums.columns.inner == 1 || columns == 1 || tile_n == 1);
}

}  // namespace tilewright::detail
