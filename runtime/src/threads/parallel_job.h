// One call's work as its threads see it. It is small enough to travel in the cache line that wakes a thread.
#pragma once

#include <atomic>

#include "os/float_state.h"
#include "threads/parallel.h"

namespace tilewright::detail {

struct ParallelJob {
  /// What its threads write. It has a cache line of its own.
  struct alignas(kCacheLine) Shared {
    /// The next piece to claim. Starts at `workers`, which is at most `pieces`.
    std::atomic<int64_t> next;
    /// The floating-point flags that the workers raised, and that the caller did not have.
    std::atomic<int> raised{0};
  };

  /// Call once for each worker. Its first piece needs no claim, and is the same in every call of one shape,
  /// so that piece's data stays in one core's cache. `before_piece` is called before each of its pieces.
  template <class Hook = void (*)()>
  void work(int worker, const Hook& before_piece = [] {}) const {
    before_piece();
    const os::FloatState own = os::FloatState::of_this_thread();
    callers.apply();
    const int known = os::FloatState::raised_flags();
    piece(closure, worker, worker);
    if (pieces > workers) {
      for (int64_t i = shared->next++; i < pieces; i = shared->next++) {
        before_piece();
        piece(closure, worker, i);
      }
    }
    if (const int raised = os::FloatState::raised_flags(); raised != known) shared->raised |= raised;
    own.apply();
  }

  Piece piece = nullptr;
  const void* closure = nullptr;
  int64_t pieces = 0;
  Shared* shared = nullptr;
  int workers = 0;
  os::FloatState callers = {};
};

}  // namespace tilewright::detail
