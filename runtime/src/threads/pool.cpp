// Threads start at the first call that needs them, spin after a job so that the next layer of a model finds
// them awake, and then sleep.
//
// What a job costs is the cache lines that move between cores. So each thread watches one line of its own,
// which brings it the job and carries back the news that it is done. A caller never waits for a thread to
// wake: it takes back a job that has not been started, and does that share itself.
#include "threads/pool.h"

#include <algorithm>
#include <bit>

#include "os/cpu.h"
#include "os/threads.h"

#if !TILEWRIGHT_HAS_THREADS

void tilewright::detail::run_on_default_pool(const ParallelJob& job) {
  for (int worker = 0; worker < job.workers; ++worker) job.work(worker);
}

#else

namespace tilewright::detail {
namespace {

/// Waking a thread costs its caller microseconds, and the thread arrives tens of microseconds later. After a
/// gap this long, that is a few percent.
constexpr int64_t kSpinNanoseconds = 1'000'000;
/// From here on a spinning thread offers its core, in case there are more threads than cores.
constexpr int64_t kYieldAfterNanoseconds = 20'000;

/// Returns false if `word` still holds `old` when it is time to sleep. A short wait never reads the clock.
bool spin_while(const std::atomic<int>& word, int old) {
  for (int64_t start = 0;;) {
    for (int i = 0; i < 64; ++i) {
      if (word.load(std::memory_order_acquire) != old) return true;
      os::relax();
    }
    const int64_t now = os::nanoseconds_now();
    if (start == 0) start = now;
    if (now - start > kSpinNanoseconds) return false;
    if (now - start > kYieldAfterNanoseconds) os::yield();
  }
}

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
  alignas(kCacheLine) os::Thread thread;
  unsigned missed = 0;  // jobs in a row that were taken back
};
static_assert(offsetof(Mailbox, job) + sizeof(ParallelJob) <= kCacheLine);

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
      if (asleep || (box.missed > 1 && std::has_single_bit(box.missed))) box.thread.wake_elsewhere(box.state);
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
      os::wake(mailboxes_[w].state);
    }
    for (int w = 1; w <= started_; ++w) mailboxes_[w].thread.join();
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
    os::sleep_while(box.state, Mailbox::awaited);
  }

  void serve(Mailbox& box) {
    const int worker = static_cast<int>(&box - mailboxes_);
    for (;;) {
      if (!spin_while(box.state, Mailbox::idle) && box.change(Mailbox::idle, Mailbox::asleep)) {
        os::sleep_while(box.state, Mailbox::asleep);
      }
      if (box.change(Mailbox::posted, Mailbox::running)) {
        const ParallelJob job = box.job;
        job.work(worker);
        if (box.state.exchange(Mailbox::idle) == Mailbox::awaited) os::wake(box.state);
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
  const auto start = [](void* box) -> void* {
    pool.serve(*static_cast<Mailbox*>(box));
    return nullptr;
  };
  const os::ThreadSetup setup;
  for (; started_ < wanted; ++started_) {
    Mailbox& box = mailboxes_[started_ + 1];
    box.state = Mailbox::idle;
    if (!box.thread.start(start, &box, setup)) break;
  }
}

[[gnu::constructor]] void watch_for_forks() {
  os::after_fork([] { pool.forget_threads(); });
}

[[gnu::destructor]] void stop_pool() { pool.stop(); }

}  // namespace

void run_on_default_pool(const ParallelJob& job) { pool.run(job); }

}  // namespace tilewright::detail

#endif
