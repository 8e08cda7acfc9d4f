#include "matmul/long_calls.h"

#include "contract/cover.h"

namespace tilewright::detail {

void call_in_chains(Kernel kernel, const TileArguments& whole, int64_t chain_steps, int burst, int lhs_bytes,
                    int rhs_bytes) {
  TileArguments tile = whole;
  tile.repeats = 1;
  for (int32_t repeat = 1;; ++repeat) {
    TileArguments chain = tile;
    for (int64_t left = whole.steps;; left -= chain_steps) {
      const bool is_last = left <= chain_steps;
      chain.steps = static_cast<int32_t>(is_last ? left : chain_steps);
      chain.last_depth = is_last ? whole.last_depth : 0;
      kernel(&chain);
      if (is_last) break;
      chain.at = {.lhs = chain.at.lhs + chain_steps * chain.lhs_step * lhs_bytes,
                  .rhs = chain.at.rhs + chain_steps * chain.rhs_step * rhs_bytes,
                  .start = address_of(zero_sums),
                  .sums = chain.at.sums,
                  .addend = chain.at.sums};
      chain.start_row = chain.is_fresh = 0;
      chain.addend_row = chain.sums_row;
      chain.copy += chain_steps * chain.copy_step * rhs_bytes;
      chain.prefetch += chain_steps * chain.prefetch_step + chain_steps / burst * chain.burst_prefetch_step;
    }
    if (repeat == whole.repeats) return;
    tile.at += whole.advance;
    tile.prefetch += whole.prefetch_advance;
  }
}

}  // namespace tilewright::detail
