#include "matmul/shared_rhs.h"

#include <memory>

#include "matmul/block_copy.h"
#include "os/cpu.h"

namespace tilewright::detail {
namespace {

/// Longer than packing any panel takes: from 0.1 to 2 ms, by the CPU.
constexpr int kMostSpins = 1 << 15;

}  // namespace

SharedRhs::SharedRhs(const Contraction& contraction, const MatmulRule& rule, const Blocking& blocking,
                     Address workspace)
    : source_(contraction.rhs),
      packed_(packed_operand(workspace + blocking.whole_rhs, source_.type, {0, contraction.extent[kK]},
                             {0, contraction.extent[kN]}, blocking.tile[kK], blocking.tile[kN],
                             rule.rhs.order)),
      tile_k_(blocking.tile[kK]),
      tile_n_(blocking.tile[kN]),
      panels_(ceil_div(contraction.extent[kN], tile_n_)),
      states_(pointer_to<std::atomic<int32_t>>(workspace + blocking.panel_states)) {
  std::uninitialized_value_construct_n(states_, blocking.k_blocks * panels_);
}

bool SharedRhs::obtain(const Movers& movers, int64_t k_index, Span depth, Span columns) const {
  const std::span states(states_ + k_index * panels_ + columns.first / tile_n_,
                         ceil_div(columns.size, tile_n_));
  int64_t first = columns.first;
  for (std::atomic<int32_t>& state : states) {
    int32_t seen = state.load(std::memory_order_relaxed);
    if (seen == kEmpty && state.compare_exchange_strong(seen, kPacking, std::memory_order_relaxed)) {
      pack_block(movers, source_, packed_, depth, {first, std::min(tile_n_, columns.end() - first)}, tile_k_,
                 tile_n_);
      state.store(kReady, std::memory_order_release);
    }
    first += tile_n_;
  }
  int spins = 0;
  for (const std::atomic<int32_t>& state : states) {
    for (; state.load(std::memory_order_acquire) != kReady; os::relax()) {
      if (++spins > kMostSpins) return false;
    }
  }
  return true;
}

}  // namespace tilewright::detail
