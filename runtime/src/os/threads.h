// Threads, and waiting on a word of memory.
//
// There is no mutex here, because a forked child can reset a word, but not a mutex that was held.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

/// Without threads, nothing below exists.
#if defined(__wasm__)
#define TILEWRIGHT_HAS_THREADS 0
#else
#define TILEWRIGHT_HAS_THREADS 1
#endif

#if TILEWRIGHT_HAS_THREADS

#include "os/affinity.h"

namespace tilewright::detail::os {

/// What new threads need to know about the process. Finding it takes a while, so those that start together
/// share one.
struct ThreadSetup {
  ThreadSetup();

  std::size_t stack_bytes;
  CpuSet cpus;
  bool inherits_cpus;  // they are the calling thread's
};

class Thread {
 public:
  /// Runs body(argument) on a new thread, which takes none of the app's signals. False if there is none to be
  /// had.
  bool start(void* (*body)(void*), void* argument, const ThreadSetup& setup);
  void join() const;

  /// Like wake, for this thread: it goes on with any CPU but the caller's, and moves if it is awake there.
  /// From then on it may also use the caller's CPUs.
  void wake_elsewhere(std::atomic<int>& word) const;

 private:
  std::uintptr_t handle_ = 0;
};

/// Sleeps for as long as `word` holds `old`. Whoever changes it calls wake.
void sleep_while(std::atomic<int>& word, int old);
void wake(std::atomic<int>& word);

/// The number of the CPU that this thread is on, or -1.
int this_cpu();

/// Offers this core to another thread.
void yield();

/// On a clock that never goes back.
std::int64_t nanoseconds_now();

/// Has `reset` called in the child of every later fork.
void after_fork(void (*reset)());

}  // namespace tilewright::detail::os

#endif
