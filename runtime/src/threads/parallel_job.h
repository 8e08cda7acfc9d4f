// One call's work as its threads see it. It is small enough to travel in the cache line that wakes a thread.
#pragma once

#include <atomic>

#include "os/cpu.h"
#include "threads/parallel.h"

namespace tilewright::detail {

struct ParallelJob {
  /// Call once for each worker. Its first piece needs no claim, and is the same in every call of one shape,
  /// so that piece's data stays in one core's cache.
  void work(int worker) const {
    os::FloatModes own;
    own.capture();
    modes.apply();
    piece(closure, worker, worker);
    if (pieces > workers) {
      for (int64_t i = (*next)++; i < pieces; i = (*next)++) piece(closure, worker, i);
    }
    own.apply();
  }

  Piece piece = nullptr;
  const void* closure = nullptr;
  int64_t pieces = 0;
  /// Starts at `workers`, which is at most `pieces`.
  std::atomic<int64_t>* next = nullptr;
  int workers = 0;
  os::FloatModes modes = {};
};

}  // namespace tilewright::detail
