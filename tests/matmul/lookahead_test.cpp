// Which lines the kernel calls of one block ask for. No result depends on that, so no other test sees it.
#include "matmul/lookahead.h"

#include <gtest/gtest.h>

#include <set>

#include "matmul/long_calls.h"

namespace tilewright::detail {
namespace {

constexpr int kBurst = 4;
constexpr Address kRhs = 1 << 20;
constexpr int64_t kRowBytes = 4096;
constexpr int64_t kDepth = 1024;
constexpr int64_t kStrips = 4;

struct Seen {
  std::set<Address> lines;
  int hurried_steps = 0;
};
Seen seen;

/// Prefetches as matmul_arguments.h says that a kernel with bursts does.
int recording_kernel(const void* given) {
  const auto& call = *static_cast<const TileArguments*>(given);
  const bool is_hurried = call.prefetch_step != 0;
  const Address stride = is_hurried ? call.prefetch_step : call.burst_prefetch_step;
  if (is_hurried) seen.hurried_steps += call.steps;
  for (int turn = 0; stride != 0 && turn < call.steps / (is_hurried ? 1 : kBurst); ++turn)
    seen.lines.insert(call.prefetch + turn * stride);
  return 0;
}

Seen run_block(int calls, int64_t chain_steps) {
  const Operand rhs = {kRhs, ElementType::f32, false, {kRowBytes / 4}, {1}};
  Lookahead lookahead(rhs, {0, kDepth}, {0, kStrips * kCacheLine / 4}, 1);
  lookahead.pace(calls, kDepth, kBurst);
  seen = {};
  for (int call = 0; call < calls; ++call) {
    TileArguments arguments = {};
    arguments.steps = kDepth;
    arguments.repeats = 1;
    lookahead.aim(arguments, true);
    call_in_chains(recording_kernel, arguments, chain_steps, kBurst, 4, 4);
  }
  return seen;
}

TEST(Lookahead, FetchesExactlyTheNextBlockAtAnyPace) {
  std::set<Address> block;
  for (int64_t row = 0; row < kDepth; ++row) {
    for (int64_t strip = 0; strip < kStrips; ++strip)
      block.insert(kRhs + row * kRowBytes + strip * kCacheLine);
  }
  for (int calls = kStrips; calls < 20; ++calls) {
    for (const int64_t chain_steps : {kDepth, kDepth / 2})
      EXPECT_TRUE(run_block(calls, chain_steps).lines == block)
          << calls << " calls, chains of " << chain_steps;
  }
}

TEST(Lookahead, HurriesNoMoreThanItMust) {
  EXPECT_EQ(run_block(4, kDepth).hurried_steps, 4 * kDepth);
  EXPECT_EQ(run_block(10, kDepth).hurried_steps, 2 * kDepth);
  EXPECT_EQ(run_block(16, kDepth).hurried_steps, 0);
}

}  // namespace
}  // namespace tilewright::detail
