// One call's work as its threads see it. It is small enough to travel in the cache line that wakes a thread.
#pragma once

#include <atomic>
#include <cfenv>

#include "threads/parallel.h"

namespace tilewright::detail {

/// A thread's rounding and flush-to-zero modes.
class FloatModes {
 public:
#if defined(__x86_64__)
  // Kernels never use the x87 unit, whose state makes fegetenv slow.
  void capture() { csr_ = __builtin_ia32_stmxcsr(); }
  void apply() const {
    constexpr unsigned kStickyFlags = 0x3f;
    if (((csr_ ^ __builtin_ia32_stmxcsr()) & ~kStickyFlags) != 0) __builtin_ia32_ldmxcsr(csr_);
  }

 private:
  unsigned csr_ = 0;
#else
  void capture() { std::fegetenv(&environment_); }
  void apply() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_ = {};
#endif
};

struct ParallelJob {
  /// Call once for each worker. Its first piece needs no claim, and is the same in every call of one shape,
  /// so that piece's data stays in one core's cache.
  void work(int worker) const {
    FloatModes own;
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
  FloatModes modes = {};
};

}  // namespace tilewright::detail
