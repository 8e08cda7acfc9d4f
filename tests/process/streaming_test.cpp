// Streaming stores are not ordered by a release on x86, so a move must fence them before it says it is done.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "contract/move_table.h"
#include "support/each_isa.h"

namespace tilewright::detail {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(Streaming);

void wait_for(const std::atomic<int>& turn, int wanted) {
  for (int spins = 0; turn.load(std::memory_order_acquire) != wanted; ++spins) {
    if (spins > 10000) std::this_thread::yield();
  }
}

/// The elements that a reader found old, over many copies. The threads hand over with plain stores and loads,
/// since a lock or a system call would fence for the library.
int stale_elements(Mover mover) {
  constexpr int kRounds = 3000;
  constexpr std::int64_t kShape[] = {256};
  constexpr std::int64_t kIdentity[] = {0};
  WalkRule rules[] = {mover.walks.back(), mover.walks.back()};
  rules[0].streams = true;
  mover.walks = rules;

  alignas(kCacheLine) int source[kShape[0]];
  alignas(kCacheLine) int out[kShape[0]] = {};
  alignas(kCacheLine) std::atomic<int> turn = 0;
  const std::jthread writer([&] {
    for (int round = 1; round <= kRounds; ++round) {
      std::ranges::fill(source, round);
      wait_for(turn, 2 * round - 2);
      const Status status =
          transpose({{&mover, 1}}, {source, kShape, {}}, {out, kShape, {}}, kIdentity, {.threads = 1});
      turn.store(2 * round - 1, std::memory_order_release);
      EXPECT_TRUE(status.ok());
    }
  });
  int stale = 0;
  for (int round = 1; round <= kRounds; ++round) {
    wait_for(turn, 2 * round - 1);
    for (std::int64_t i = kShape[0]; i-- > 0;) stale += static_cast<int>(out[i] != round);
    turn.store(2 * round, std::memory_order_release);
  }
  return stale;
}

TEST_P(Streaming, AnotherThreadSeesEveryByteThatAKernelStreamed) {
  EXPECT_EQ(stale_elements(*select_mover(tilewright_move_4, usable_isas())), 0);
}

TEST_P(Streaming, AnotherThreadSeesEveryByteThatWentThroughABuffer) {
  Mover mover = *select_mover(tilewright_move_4, usable_isas());
  mover.streamed = nullptr;
  EXPECT_EQ(stale_elements(mover), 0);
}

}  // namespace
}  // namespace tilewright::detail
