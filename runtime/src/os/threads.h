// Threads, and waiting on a word of memory.
//
// Callers get no mutex, because a forked child can reset a word, but not a mutex that was held.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "os/system.h"

/// Without threads, nothing below exists.
#if defined(__wasm__)
#define TILEWRIGHT_HAS_THREADS 0
#else
#define TILEWRIGHT_HAS_THREADS 1
#endif

#if TILEWRIGHT_HAS_THREADS

#if TILEWRIGHT_LINUX_LAYER
#include "os/affinity.h"
#endif

namespace tilewright::detail::os {

/// What new threads need to know about the process. Finding it takes a while, so those that start together
/// share one.
struct ThreadSetup {
  static constexpr std::size_t kStackBytes = std::size_t{1} << 20;

  std::size_t stack_bytes = kStackBytes;
#if TILEWRIGHT_LINUX_LAYER
  ThreadSetup();

  CpuSet cpus;
  bool inherits_cpus;  // they are the calling thread's
#endif
};

/// Whether threads can be stopped while the library is unloaded. On Windows a thread cannot end then, since
/// that needs the loader's lock. So there, a module that has started a thread stays loaded.
#if TILEWRIGHT_WINDOWS_LAYER
inline constexpr bool kStopsThreadsAtUnload = false;
#else
inline constexpr bool kStopsThreadsAtUnload = true;
#endif

class Thread {
 public:
  /// Runs body(argument) on a new thread, which takes none of the app's signals. False if there is none to be
  /// had.
  bool start(void* (*body)(void*), void* argument, const ThreadSetup& setup);
  void join() const;

  /// Like wake, for this thread: it goes on with any CPU but the caller's, and moves if it is awake there.
  /// From then on it may also use the caller's CPUs. Only Linux needs that, so elsewhere this is wake.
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

#if !TILEWRIGHT_LINUX_LAYER
inline void Thread::wake_elsewhere(std::atomic<int>& word) const { wake(word); }
inline int this_cpu() { return -1; }
#endif

}  // namespace tilewright::detail::os

#endif
