#include "matmul/kernel_calls.h"

namespace tilewright::detail {

template <int kBytes>
bool KernelCalls::record(const DirectProduct& product) {
  if (product.copies != 0 || product.has_chains) return false;
  const bool is_along_k = product.rule->kind == KernelKind::along_k;
  adds_first_ = product.adds_first;
  is_transposed_ = product.is_transposed;
  int64_t count = 0;
  for_each_call<kBytes>(product, 0, 0, 0, [&](Kernel kernel, const TileArguments& call) {
    if (++count > kMostCalls) return;
    const auto offsets = [](const TileAddresses& bytes) {
      return Offsets{static_cast<std::uint32_t>(bytes.lhs), static_cast<std::uint32_t>(bytes.rhs),
                     static_cast<std::uint32_t>(bytes.sums)};
    };
    calls_[count - 1] = {kernel, offsets(call.at), call.repeats > 1 ? offsets(call.advance) : Offsets{},
                         call.columns, call.repeats};
    steps_ = call.steps;
    last_depth_ = is_along_k ? call.last_depth : 0;
    lhs_row_ = call.lhs_row;
    lhs_step_ = call.lhs_step;
    rhs_step_ = call.rhs_step;
    rhs_inner_ = is_along_k ? call.rhs_inner : 0;
    rhs_panel_ = call.rhs_panel;
    out_row_ = call.sums_row;
    is_fresh_ = call.is_fresh;
  });
  count_ = static_cast<std::uint8_t>(count);
  return count <= kMostCalls;
}

template bool KernelCalls::record<4>(const DirectProduct&);
template bool KernelCalls::record<8>(const DirectProduct&);

}  // namespace tilewright::detail
