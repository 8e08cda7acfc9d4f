// Threads start at the first call that needs them, spin after a job so that the next layer of a model finds
// them awake, and then sleep.
//
// What a job costs is the cache lines that move between cores. So each thread watches one line of its own,
// which brings it a share of the job and carries back the news that it is done. The shares form a tree, in
// which each hands out a few more before it starts. So no thread wakes more than those few, however many
// there are.
//
// Nobody waits for a thread to wake: a share that has not been started is taken back, and done by the thread
// that handed it out. Several calls may use the pool at once. Each takes the threads that are free, and keeps
// looking for more between its pieces.
#include "threads/pool.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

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
class alignas(2 * kCacheLine) Mailbox {
 public:
  // ---- For whoever hands out a share ----

  /// Makes the thread the caller's, until `release`.
  bool try_take() {
    return taken_.load(std::memory_order_relaxed) == 0 && taken_.exchange(1, std::memory_order_acquire) == 0;
  }
  void release() { taken_.store(0, std::memory_order_release); }

  void post(const ParallelJob& job, int worker) {
    job_ = job;
    worker_ = worker;
    const bool is_asleep = state_.exchange(kPosted) == kAsleep;
    // A thread that keeps missing jobs may be waiting for this very core. If not, moving it soon becomes
    // rare.
    const bool is_stuck = missed_ > 1 && std::has_single_bit(missed_);
    if (is_stuck || (is_asleep && crowds_.load(std::memory_order_relaxed) != 0)) {
      thread_.wake_elsewhere(state_);
    } else if (is_asleep) {
      wakers_cpu_.store(os::this_cpu(), std::memory_order_relaxed);
      os::wake(state_);
    }
  }

  /// False if the thread has started the share.
  bool take_back() {
    const bool taken_back = state_ == kPosted && change(kPosted, kIdle);
    missed_ = taken_back ? missed_ + 1 : 0;
    return taken_back;
  }

  void await() {
    if (!spin_while(state_, kRunning) && change(kRunning, kAwaited)) os::sleep_while(state_, kAwaited);
  }

  // ---- For the pool ----

  bool start(void* (*body)(void*), const os::ThreadSetup& setup) {
    state_ = kIdle;
    release();
    return thread_.start(body, this, setup);
  }
  void stop() {
    state_ = kStopped;
    os::wake(state_);
  }
  void join() const { thread_.join(); }

  /// Calls run(job, worker) for each share that arrives, until the thread is stopped.
  template <class Run>
  void serve(const Run& run) {
    for (;;) {
      if (!spin_while(state_, kIdle) && change(kIdle, kAsleep)) {
        os::sleep_while(state_, kAsleep);
        if (wakers_cpu_.load(std::memory_order_relaxed) == os::this_cpu())
          crowds_.store(1, std::memory_order_relaxed);
      }
      if (change(kPosted, kRunning)) {
        run(ParallelJob(job_), worker_);
        if (state_.exchange(kIdle) == kAwaited) os::wake(state_);
      } else if (state_ == kStopped) {
        return;
      }
    }
  }

 private:
  enum State : int {
    kIdle,
    kAsleep,
    kPosted,   // the thread may start the share, or it may be taken back
    kRunning,  // the thread has started it
    kAwaited,  // running, and whoever posted it has gone to sleep on `state_`
    kStopped,
  };

  bool change(int from, State to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<int> state_{kIdle};
  int worker_ = 0;
  ParallelJob job_;
  // The thread touches the second line only as it wakes. None of these is a bool, since GCC 12 needs
  // libatomic to exchange one on RISC-V.
  alignas(kCacheLine) std::atomic<int> taken_{0};
  std::atomic<int> wakers_cpu_{0};
  /// It has once been woken on the core of the thread that woke it. From then on, a wake is worth more system
  /// calls.
  std::atomic<int> crowds_{0};
  unsigned missed_ = 0;  // shares in a row that were taken back
  os::Thread thread_;
};
static_assert(sizeof(Mailbox) == 2 * kCacheLine);

class Pool {
 public:
  void run(const ParallelJob& job) {
    const int helpers = job.workers - 1;
    const int demand = demand_.fetch_add(helpers, std::memory_order_acquire) + helpers;
    // Calls that overlap may have more threads than any one of them asks for, as long as there are CPUs.
    if (demand > started_.load(std::memory_order_relaxed))
      grow(demand == helpers ? helpers : std::max(helpers, std::min(demand, default_threads() - 1)));
    run_share(job, 0);
    demand_.fetch_sub(helpers, std::memory_order_release);
  }

  /// Joins the threads before their code is unloaded. Later calls, from other destructors, run serially.
  void stop() {
    // The process may be exiting under a call that another thread is making.
    if (is_growing_.exchange(1) != 0 || demand_ != 0) return;
    const std::span boxes(mailboxes_, started_.exchange(0));
    if (!os::kStopsThreadsAtUnload) return;
    Mailbox* const taken_elsewhere =
        std::ranges::find_if_not(mailboxes_, mailboxes_ + boxes.size(), &Mailbox::try_take);
    for (Mailbox& box : std::span(mailboxes_, taken_elsewhere)) box.stop();
    for (const Mailbox& box : std::span(mailboxes_, taken_elsewhere)) box.join();
  }

  /// A forked child has none of the threads.
  void forget_threads() { started_ = demand_ = is_growing_ = 0; }

 private:
  void grow(int wanted);

  /// Worker w's own thread is number w - 1, which keeps its data in one core's cache from call to call.
  /// Failing that, it gets the free one that its job is least likely to want.
  Mailbox* take_thread(int worker) {
    const int started = started_.load(std::memory_order_acquire);
    if (worker <= started && mailboxes_[worker - 1].try_take()) return &mailboxes_[worker - 1];
    for (int number = started; number-- > 0;) {
      if (mailboxes_[number].try_take()) return &mailboxes_[number];
    }
    return nullptr;
  }

  /// Returns when that worker's share is done, and those of all the workers below it in the tree.
  void run_share(const ParallelJob& job, int worker) {
    const int first = worker * kPoolFanOut + 1;
    const int children = std::clamp(job.workers - first, 0, kPoolFanOut);
    Mailbox* boxes[kPoolFanOut] = {};
    int posted = 0;
    job.work(worker, [&] {
      for (; posted < children && (boxes[posted] = take_thread(first + posted)) != nullptr; ++posted)
        boxes[posted]->post(job, first + posted);
    });
    for (int child = 0; child < children; ++child) {
      if (child < posted && !boxes[child]->take_back()) continue;
      if (child < posted) std::exchange(boxes[child], nullptr)->release();
      run_share(job, first + child);
    }
    for (Mailbox* box : boxes) {
      if (box == nullptr) continue;
      box->await();
      box->release();
    }
  }

  std::atomic<int> demand_{0};  // the threads that the calls under way ask for
  std::atomic<int> is_growing_{0};
  alignas(kCacheLine) std::atomic<int> started_{0};
  Mailbox mailboxes_[kMaxThreads];
};

constinit Pool pool;

void Pool::grow(int wanted) {
  if (started_ >= wanted || is_growing_.exchange(1, std::memory_order_acquire) != 0) return;
  const auto serve = [](void* box) -> void* {
    static_cast<Mailbox*>(box)->serve(
        [](const ParallelJob& job, int worker) { pool.run_share(job, worker); });
    return nullptr;
  };
  const os::ThreadSetup setup;
  while (started_ < wanted && mailboxes_[started_].start(serve, setup)) ++started_;
  is_growing_.store(0, std::memory_order_release);
}

[[gnu::constructor]] void watch_for_forks() {
  os::after_fork([] { pool.forget_threads(); });
}

[[gnu::destructor]] void stop_pool() { pool.stop(); }

}  // namespace

void run_on_default_pool(const ParallelJob& job) { pool.run(job); }

}  // namespace tilewright::detail

#endif
