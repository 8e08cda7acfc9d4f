#include "tilewright/tuned_rules.h"

#include "contract/matmul_table.h"

namespace tilewright::detail {

std::span<const tilewright_rule> tuned_rules(const MatmulTable& table) noexcept { return table.tuned_rules; }
std::span<const tilewright_rule> tuned_rules(const MoveTable& table) noexcept { return table.tuned_rules; }

}  // namespace tilewright::detail
