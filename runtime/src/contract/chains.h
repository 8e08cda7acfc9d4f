// How a float sum along k is cut into chains.
//
// A chain is a run of multiply-adds into one accumulator. Each step rounds at the size of the whole sum so
// far, so a long chain drifts, and at last stops growing: 2^24 + 1 is 2^24 in f32. So a long sum is several
// chains. Each starts from zero, and its kernel adds it to the total on the way out of the registers.
//
// The cuts follow from k and the rule, and never from the threads. A prepacked rhs is promised one chain, and
// integers need no more.
#pragma once

#include <algorithm>

#include "contract/matmul_rule.h"

namespace tilewright::detail {

// Rounding errors grow with the length of the chains, and with their number. Other BLAS libraries cut after
// 256 to 512 steps. Each cut costs a load and a store of the tile.
inline constexpr int64_t kLongestChain = 512;
inline constexpr int64_t kShortestChain = 128;

/// A caller may make a long sum out of many calls that each add to out. So the products are summed first, and
/// then added to out. With at most this many, that would take a few percent longer, and is not done.
inline constexpr int64_t kMostProductsOntoOut = 16;

/// The tiles of k in the longest chain. A kernel along k has a chain for each element of its tile.
inline int64_t longest_chain_steps(const MatmulRule& rule) {
  return rule.kind == KernelKind::along_k ? kLongestChain : ceil_div(kLongestChain, rule.tile[kK]);
}

}  // namespace tilewright::detail
