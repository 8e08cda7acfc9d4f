/// Shares out a step's pieces so that a thread mostly reads what it wrote in the step before.
#pragma once

#include <algorithm>
#include <atomic>

#include "threads/parallel.h"

namespace tilewright::detail {

/// As run_pieces, but each worker starts on a stretch of neighbouring pieces of its own, and helps with the
/// others' only when that is done. Successive steps mostly cut the same rows, which so stay in one core's
/// cache.
template <class Body>
void run_in_stretches(const Context& context, int workers, int64_t pieces, const Body& body) {
  if (workers <= 1 || pieces <= workers) return run_pieces(context, workers, pieces, body);
  constexpr int kMostStretches = 32;  // beyond which workers share one
  struct alignas(kCacheLine) Stretch {
    std::atomic<int64_t> next;
    int64_t end = 0;
  } stretches[kMostStretches];
  const int count = std::min(workers, kMostStretches);
  const auto start = [&](int64_t stretch) {
    return pieces / count * stretch + std::min(stretch, pieces % count);
  };
  for (int i = 0; i < count; ++i) {
    stretches[i].next.store(start(i), std::memory_order_relaxed);
    stretches[i].end = start(i + 1);
  }
  run_pieces(context, workers, workers, [&](int worker, int64_t share) {
    for (int i = 0; i < count; ++i) {
      Stretch& stretch = stretches[(share * count / workers + i) % count];
      while (stretch.next.load(std::memory_order_relaxed) < stretch.end) {
        const int64_t piece = stretch.next.fetch_add(1, std::memory_order_relaxed);
        if (piece < stretch.end) body(worker, piece);
      }
    }
  });
}

}  // namespace tilewright::detail
