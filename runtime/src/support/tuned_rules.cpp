#include "tilewright/tuned_rules.h"

#include "contract/block_table.h"

namespace tilewright::detail {

std::span<const tilewright_rule> tuned_rules(const MatmulTable& table) noexcept { return table.tuned_rules; }
std::span<const tilewright_rule> tuned_rules(const MoveTable& table) noexcept { return table.tuned_rules; }

/// A rule names only a format, so all of its codings have the same.
std::span<const tilewright_rule> tuned_rules(const BlockTable& table) noexcept {
  return table.codings.front().products.tuned_rules;
}

}  // namespace tilewright::detail
