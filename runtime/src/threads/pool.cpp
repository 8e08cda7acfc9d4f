// Threads start at the first call that needs them, spin briefly after a job so that the next layer of a model
// finds them awake, and then sleep. A caller never waits for a thread to wake: it takes unclaimed tasks
// itself.
#include "threads/pool.h"

#if defined(__wasm__)

void tilewright::detail::run_on_default_pool(int count, Task task, void* closure) {
  for (int i = 0; i < count; ++i) task(closure, i);
}

#else

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <initializer_list>

#include "support/basics.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// A few times what it costs to put a thread to sleep and wake it.
constexpr int64_t kSpinNanoseconds = 100'000;
constexpr std::size_t kWorkerStackBytes = std::size_t{1} << 20;

int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// A counter that threads can wait on. It is a bare futex, so a forked child can reset it safely.
class alignas(kCacheLine) Signal {
 public:
  int value() const { return value_.load(); }

  void add(int amount, int most_to_wake) {
    value_ += amount;
    if (sleepers_.load() > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, most_to_wake);
  }

  void wait_while(int old) {
    const int64_t deadline = nanoseconds_now() + kSpinNanoseconds;
    for (unsigned spins = 1; value() == old; ++spins) {
      relax();
      if (spins % 32 != 0 || nanoseconds_now() < deadline) continue;
      ++sleepers_;
      while (value() == old) syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, old, nullptr);
      --sleepers_;
    }
  }

  void reset() {
    value_ = 0;
    sleepers_ = 0;
  }

 private:
  std::atomic<int> value_{0};
  std::atomic<int> sleepers_{0};
};

class Pool {
 public:
  bool try_run(int count, Task task, void* closure) {
    if (busy_.exchange(true)) return false;
    grow(count - 1);
    task_ = task;
    closure_ = closure;
    unfinished_.add(count - 1, 0);
    unclaimed_ = count - 1;
    posted_.add(1, count - 1);
    task(closure, 0);
    run_unclaimed();
    for (int left = unfinished_.value(); left != 0; left = unfinished_.value()) unfinished_.wait_while(left);
    busy_ = false;
    return true;
  }

  /// Joins the threads before their code is unloaded. Later calls, from other destructors, run serially.
  void stop() {
    if (busy_.exchange(true)) return;  // the process is exiting under a call that another thread is making
    stopping_ = true;
    posted_.add(1, kMaxThreads);
    for (int i = 0; i < started_; ++i) pthread_join(threads_[i], nullptr);
  }

  /// A forked child has none of the threads.
  void forget_threads() {
    started_ = 0;
    unclaimed_ = 0;
    posted_.reset();
    unfinished_.reset();
    busy_ = false;
  }

 private:
  void grow(int wanted);

  void serve() {
    for (int seen = posted_.value(); !stopping_; seen = posted_.value()) {
      run_unclaimed();
      posted_.wait_while(seen);
    }
  }

  /// A claim keeps the job unfinished, so task_ and closure_ are read only after one succeeds.
  void run_unclaimed() {
    for (int index = unclaimed_.load(); index > 0;) {
      if (!unclaimed_.compare_exchange_weak(index, index - 1)) continue;
      task_(closure_, index);
      unfinished_.add(-1, 1);
      index = unclaimed_.load();
    }
  }

  Signal posted_;
  Signal unfinished_;
  std::atomic<int> unclaimed_{0};
  std::atomic<bool> busy_{false};
  std::atomic<bool> stopping_{false};
  Task task_ = nullptr;
  void* closure_ = nullptr;
  int started_ = 0;
  pthread_t threads_[kMaxThreads] = {};
};

constinit Pool pool;

void Pool::grow(int wanted) {
  if (started_ >= wanted) return;
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return;
  pthread_attr_setstacksize(&attributes, kWorkerStackBytes);
  // Threads inherit the mask, which keeps the app's signal handlers off them. Faults must still be delivered.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const auto start = [](void*) -> void* {
    pool.serve();
    return nullptr;
  };
  while (started_ < wanted && pthread_create(&threads_[started_], &attributes, start, nullptr) == 0)
    ++started_;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { pool.forget_threads(); });
}

[[gnu::destructor]] void stop_pool() { pool.stop(); }

}  // namespace

void run_on_default_pool(int count, Task task, void* closure) {
  if (pool.try_run(count, task, closure)) return;
  for (int i = 0; i < count; ++i) task(closure, i);
}

}  // namespace tilewright::detail

#endif
