// Threads start at the first call that needs them, spin after a job so that the next layer of a model finds
// them awake, and then sleep.
//
// What a job costs is the cache lines that move between cores. So each thread watches one line of its own,
// which brings it the job and carries back the news that it is done. A caller never waits for a thread to
// wake: it takes back a job that has not been started, and does that share itself.
//
// All waiting is on bare futexes, which a forked child can reset, as it could not a mutex.
#include "threads/pool.h"

#if defined(__wasm__)

void tilewright::detail::run_on_default_pool(const ParallelJob& job) {
  for (int worker = 0; worker < job.workers; ++worker) job.work(worker);
}

#else

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace tilewright::detail {
namespace {

/// Waking a thread costs its caller microseconds, and the thread arrives tens of microseconds later. After a
/// gap this long, that is a few percent.
constexpr int64_t kSpinNanoseconds = 1'000'000;
/// From here on a spinning thread offers its core, in case there are more threads than cores.
constexpr int64_t kYieldAfterNanoseconds = 20'000;
constexpr std::size_t kWorkerStackBytes = std::size_t{1} << 20;

int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns false if `word` still holds `old` when it is time to sleep. A short wait never reads the clock.
bool spin_while(const std::atomic<int>& word, int old) {
  for (int64_t start = 0;;) {
    for (int i = 0; i < 64; ++i) {
      if (word.load(std::memory_order_acquire) != old) return true;
      relax();
    }
    const int64_t now = nanoseconds_now();
    if (start == 0) start = now;
    if (now - start > kSpinNanoseconds) return false;
    if (now - start > kYieldAfterNanoseconds) sched_yield();
  }
}

void sleep_while(std::atomic<int>& word, int old) {
  while (word == old) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, old, nullptr);
}

void wake(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

/// Two lines apart, because CPUs fetch lines in pairs.
struct alignas(2 * kCacheLine) Mailbox {
  enum State : int {
    idle,
    asleep,
    posted,   // the thread may start the job, or the caller may take it back
    running,  // the thread has started it
    awaited,  // running, and the caller has gone to sleep on `state`
    stopped,
  };

  bool change(int from, State to) { return state.compare_exchange_strong(from, to); }

  std::atomic<int> state{idle};
  ParallelJob job;
  // Only callers use the second line.
  alignas(kCacheLine) pthread_t thread = {};
  unsigned missed = 0;  // jobs in a row that were taken back
};
static_assert(offsetof(Mailbox, job) + sizeof(ParallelJob) <= kCacheLine);

/// Wakes a thread on any CPU but this one, or moves it if it is awake here. Its affinity is narrowed only
/// meanwhile.
///
/// In a virtual machine an idle core can look busy to Linux, which then wakes a thread on the core of the
/// thread that woke it, and leaves the two to share that core for milliseconds.
void wake_elsewhere(Mailbox& box) {
  cpu_set_t given = {};
  const bool can_move =
      pthread_getaffinity_np(box.thread, sizeof given, &given) == 0 && CPU_COUNT(&given) > 1;
  cpu_set_t others = given;
  CPU_CLR(sched_getcpu(), &others);
  const bool narrowed = can_move && pthread_setaffinity_np(box.thread, sizeof others, &others) == 0;
  wake(box.state);
  if (narrowed) pthread_setaffinity_np(box.thread, sizeof given, &given);
}

/// Worker 0 is the caller, and worker w has mailbox w.
class Pool {
 public:
  void run(const ParallelJob& job) {
    const bool ours = !busy_.exchange(true, std::memory_order_acquire);
    if (ours && started_ < job.workers - 1) grow(job.workers - 1);
    const int helpers = ours ? std::min(started_, job.workers - 1) : 0;
    for (int w = 1; w <= helpers; ++w) {
      Mailbox& box = mailboxes_[w];
      box.job = job;
      const bool asleep = box.state.exchange(Mailbox::posted) == Mailbox::asleep;
      // A thread that keeps missing jobs may be waiting for this very core. If not, moving it soon becomes
      // rare.
      if (asleep || (box.missed > 1 && std::has_single_bit(box.missed))) wake_elsewhere(box);
    }
    job.work(0);
    for (int w = helpers + 1; w < job.workers; ++w) job.work(w);
    for (int w = 1; w <= helpers; ++w) {
      Mailbox& box = mailboxes_[w];
      const bool taken_back = box.state == Mailbox::posted && box.change(Mailbox::posted, Mailbox::idle);
      box.missed = taken_back ? box.missed + 1 : 0;
      if (taken_back) job.work(w);
    }
    for (int w = 1; w <= helpers; ++w) await(mailboxes_[w]);
    if (ours) busy_.store(false, std::memory_order_release);
  }

  /// Joins the threads before their code is unloaded. Later calls, from other destructors, run serially.
  void stop() {
    if (busy_.exchange(true)) return;  // the process is exiting under a call that another thread is making
    for (int w = 1; w <= started_; ++w) {
      mailboxes_[w].state = Mailbox::stopped;
      wake(mailboxes_[w].state);
    }
    for (int w = 1; w <= started_; ++w) pthread_join(mailboxes_[w].thread, nullptr);
  }

  /// A forked child has none of the threads.
  void forget_threads() {
    started_ = 0;
    busy_ = false;
  }

 private:
  void grow(int wanted);

  static void await(Mailbox& box) {
    if (spin_while(box.state, Mailbox::running) || !box.change(Mailbox::running, Mailbox::awaited)) return;
    sleep_while(box.state, Mailbox::awaited);
  }

  void serve(Mailbox& box) {
    const int worker = static_cast<int>(&box - mailboxes_);
    for (;;) {
      if (!spin_while(box.state, Mailbox::idle) && box.change(Mailbox::idle, Mailbox::asleep)) {
        sleep_while(box.state, Mailbox::asleep);
      }
      if (box.change(Mailbox::posted, Mailbox::running)) {
        const ParallelJob job = box.job;
        job.work(worker);
        if (box.state.exchange(Mailbox::idle) == Mailbox::awaited) wake(box.state);
      } else if (box.state == Mailbox::stopped) {
        return;
      }
    }
  }

  /// Not a bool: GCC 12 needs libatomic to exchange one on RISC-V.
  std::atomic<int> busy_{false};
  int started_ = 0;
  Mailbox mailboxes_[kMaxThreads];
};

constinit Pool pool;

void Pool::grow(int wanted) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return;
  pthread_attr_setstacksize(&attributes, kWorkerStackBytes);
  // Threads inherit the mask, which keeps the app's signal handlers off them. Faults must still be delivered.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const auto start = [](void* box) -> void* {
    pool.serve(*static_cast<Mailbox*>(box));
    return nullptr;
  };
  for (; started_ < wanted; ++started_) {
    Mailbox& box = mailboxes_[started_ + 1];
    box.state = Mailbox::idle;
    if (pthread_create(&box.thread, &attributes, start, &box) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { pool.forget_threads(); });
}

[[gnu::destructor]] void stop_pool() { pool.stop(); }

}  // namespace

void run_on_default_pool(const ParallelJob& job) { pool.run(job); }

}  // namespace tilewright::detail

#endif
