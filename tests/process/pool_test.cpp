// The default pool by itself, and how many threads it may have.
#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <numeric>
#include <random>
#include <vector>

#include "os/cpu_limit.h"
#include "os/system.h"
#include "plan/stretches.h"
#include "process/host.h"
#include "threads/parallel.h"

namespace tilewright::test {
namespace {

using detail::run_pieces;

/// Runs `body` on `workers` threads at once: no piece ends before all have begun, so the caller cannot take
/// any back. False if they never met.
template <class Body>
bool on_distinct_threads(int workers, const Body& body) {
  std::atomic<int> begun{0}, met{0};
  run_pieces({}, workers, workers, [&](int worker, std::int64_t) {
    ++begun;
    met += static_cast<int>(eventually([&] { return begun == workers; }));
    body(worker);
  });
  return met == workers;
}

bool threads_meet(int workers) {
  return on_distinct_threads(workers, [](int) {});
}

bool pool_falls_asleep() { return eventually(others_sleep); }

/// Plain ints, so that ThreadSanitizer sees a missing ordering, or two pieces that share a worker.
bool runs_each_piece_once(int workers, int pieces) {
  std::vector<int> runs(pieces), by_worker(workers);
  run_pieces({}, workers, pieces, [&](int worker, std::int64_t piece) {
    ++runs.at(piece);
    ++by_worker.at(worker);
  });
  return std::ranges::count(runs, 1) == pieces && std::reduce(by_worker.begin(), by_worker.end()) == pieces;
}

TEST(Pool, RunsAnAppsOwnTasksEvenWhenTheyNest) {
  std::vector<int> runs(7 * 5);
  const auto row = [&](std::int64_t i) {
    EXPECT_TRUE(parallel_for(5, [&](std::int64_t j) { ++runs.at(i * 5 + j); }, {.threads = 2}).ok());
  };
  EXPECT_TRUE(parallel_for(7, row, {.threads = 3}).ok());
  EXPECT_EQ(std::ranges::count(runs, 1), 7 * 5);
  EXPECT_EQ(parallel_for(-1, row).code(), StatusCode::invalid_argument);
}

TEST(Pool, RunsEachPieceOnceWhetherItsThreadsAreAwakeOrNot) {
  std::mt19937 random(1);
  for (int job = 0; job < 3000; ++job) {
    // Around the time at which a thread stops spinning.
    if (job % 30 == 0) std::this_thread::sleep_for(std::chrono::microseconds(800 + random() % 400));
    const int workers = 1 + static_cast<int>(random() % (job % 500 == 0 ? 40 : 4));
    ASSERT_TRUE(runs_each_piece_once(workers, static_cast<int>(random() % 50))) << job;
  }
}

TEST(Pool, RunsEachPieceOfAStretchOnce) {
  std::mt19937 random(2);
  for (int job = 0; job < 1000; ++job) {
    const int workers = 1 + static_cast<int>(random() % (job % 100 == 0 ? 70 : 4));
    const int pieces = static_cast<int>(random() % 150);
    std::vector<int> runs(pieces), by_worker(workers);
    detail::run_in_stretches({}, workers, pieces, [&](int worker, std::int64_t piece) {
      ++runs.at(piece);
      ++by_worker.at(worker);
    });
    ASSERT_EQ(std::ranges::count(runs, 1), pieces) << job;
    ASSERT_EQ(std::reduce(by_worker.begin(), by_worker.end()), pieces) << job;
  }
}

TEST(Pool, AWorkerStartsOnItsOwnStretch) {
  std::atomic<int> begun{0};
  std::vector<std::int64_t> firsts(3, -1);
  detail::run_in_stretches({}, 3, 30, [&](int worker, std::int64_t piece) {
    if (firsts.at(worker) >= 0) return;
    firsts.at(worker) = piece;
    ++begun;
    EXPECT_TRUE(eventually([&] { return begun == 3; }));
  });
  EXPECT_EQ(firsts, (std::vector<std::int64_t>{0, 10, 20}));
}

TEST(Pool, SleepsWhenIdleAndWakesAgain) {
  for (const int workers : {3, 64, 2}) {
    ASSERT_TRUE(threads_meet(workers));
    ASSERT_TRUE(pool_falls_asleep());
  }
}

TEST(Pool, WakesACallerThatFellAsleepWaiting) {
  bool caller_slept = false;
  EXPECT_TRUE(on_distinct_threads(2, [&](int worker) {
    if (worker == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    caller_slept = pool_falls_asleep();
  }));
  EXPECT_TRUE(caller_slept);
}

TEST(Pool, LetsAFastThreadTakeASlowOnesShare) {
  std::atomic<int> done{0};
  bool others_finished = false;
  run_pieces({}, 2, 20, [&](int, std::int64_t piece) {
    if (piece == 0) others_finished = eventually([&] { return done == 19; });
    ++done;
  });
  EXPECT_TRUE(others_finished);
}

TEST(Pool, ServesACallFromInsideOneOfItsPieces) {
  std::atomic<int> right{0};
  EXPECT_TRUE(on_distinct_threads(3, [&](int) { right += static_cast<int>(runs_each_piece_once(3, 10)); }));
  EXPECT_EQ(right, 3);
}

TEST(Pool, GivesASecondCallerTheThreadsThatTheFirstLeaves) {
  ASSERT_TRUE(threads_meet(6));
  std::atomic<int> inside{0}, second_is_done{0};
  std::thread first([&] {
    on_distinct_threads(3, [&](int) {
      ++inside;
      eventually([&] { return second_is_done == 1; });
    });
  });
  EXPECT_TRUE(eventually([&] { return inside == 3; }));
  EXPECT_TRUE(threads_meet(4));
  second_is_done = 1;
  first.join();
}

TEST(Pool, RunsEachPieceOnceForSeveralCallersOfManyThreads) {
  std::atomic<int> wrong{0};
  std::vector<std::jthread> callers;
  for (const int workers : {64, 21, 5, 2}) {
    callers.emplace_back([&wrong, workers] {
      for (int job = 0; job < 40; ++job) wrong += static_cast<int>(!runs_each_piece_once(workers, 7 * job));
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Pool, ComputesInTheCallersFloatModes) {
  const auto results = [] {
    std::vector<std::pair<float, float>> of_worker(3);
    EXPECT_TRUE(on_distinct_threads(3, [&](int worker) {
      const volatile float one = 1, tiny = 1e-20F;
      of_worker[worker] = {one + tiny, tiny * tiny};
    }));
    return of_worker;
  };
  const auto usual = results();
  auto odd = usual;
  {
    const OddFloatModes modes;
    odd = results();
  }
  EXPECT_NE(odd[0], usual[0]);
  EXPECT_EQ(odd, decltype(odd)(3, odd[0]));
  EXPECT_EQ(results(), decltype(odd)(3, usual[0]));
}

TEST(Pool, GivesTheCallerTheFlagsThatItsThreadsRaise) {
  const auto flags_after = [](float numerator, float denominator) {
    std::feclearexcept(FE_ALL_EXCEPT);
    EXPECT_TRUE(on_distinct_threads(3, [&](int worker) {
      const volatile float a = worker == 2 ? numerator : 1, b = worker == 2 ? denominator : 1;
      [[maybe_unused]] const volatile float quotient = a / b;
    }));
    return std::fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  };
  EXPECT_EQ(flags_after(0, 0), FE_INVALID);
  EXPECT_EQ(flags_after(1, 0), FE_DIVBYZERO);
  EXPECT_EQ(flags_after(1e30F, 1e-30F), FE_OVERFLOW);
  EXPECT_EQ(flags_after(1, 1), 0) << "a thread kept the flags of an earlier call";
  EXPECT_EQ(flags_after(0, 0), FE_INVALID);
}

#if !TILEWRIGHT_WINDOWS_LAYER

TEST(Pool, KeepsTheAppsSignalsOffItsThreads) {
  bool blocked[2] = {};
  EXPECT_TRUE(on_distinct_threads(2, [&](int worker) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    blocked[worker] = sigismember(&mask, SIGINT) == 1;
  }));
  EXPECT_FALSE(blocked[0]);
  EXPECT_TRUE(blocked[1]);
}

TEST(Pool, WorksOnAllTheCpusThatItsThreadWasGiven) {
  cpu_set_t given, seen;
  ASSERT_EQ(sched_getaffinity(0, sizeof given, &given), 0);
  ASSERT_TRUE(threads_meet(2) && pool_falls_asleep());
  EXPECT_TRUE(on_distinct_threads(2, [&](int worker) {
    if (worker == 1) sched_getaffinity(0, sizeof seen, &seen);
  }));
  EXPECT_TRUE(CPU_EQUAL(&seen, &given));
}

TEST(Pool, HasThreadsInAForkedChild) {
  ASSERT_TRUE(threads_meet(3));
  EXPECT_TRUE(holds_in_child([] { return threads_meet(3); }));
  ASSERT_TRUE(pool_falls_asleep());
  EXPECT_TRUE(holds_in_child([] { return threads_meet(2); }));
  EXPECT_TRUE(threads_meet(3));
}

TEST(Pool, HasThreadsInAChildForkedDuringAnotherThreadsCall) {
  std::atomic<int> inside{0}, forked{0};
  std::thread caller([&] {
    on_distinct_threads(2, [&](int) {
      ++inside;
      eventually([&] { return forked == 1; });
    });
  });
  EXPECT_TRUE(eventually([&] { return inside == 2; }));
  EXPECT_TRUE(holds_in_child([] { return threads_meet(2); }));
  forked = 1;
  caller.join();
}

#endif
#if TILEWRIGHT_LINUX_LAYER

/// The limit that a process with this /proc/self/cgroup finds in a tree with these files.
int limit_in(const char* membership, std::initializer_list<std::pair<const char*, const char*>> files) {
  const std::filesystem::path root = testing::TempDir() + "tilewright-cgroup-" + std::to_string(getpid());
  std::filesystem::create_directories(root);
  std::ofstream(root / "self") << membership;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const int limit = detail::os::cgroup_cpu_limit((root / "self").c_str(), root.c_str());
  std::filesystem::remove_all(root);
  return limit;
}

TEST(CpuLimit, FollowsTheTightestCgroup) {
  EXPECT_EQ(limit_in("0::/\n", {{"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(limit_in("0::/\n", {{"cpu.max", "max 100000\n"}}), 0);
  EXPECT_EQ(limit_in("0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "200000 100000\n"}}), 2);
  // A container sees its own group at the root, under a name that is the host's.
  EXPECT_EQ(limit_in("5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n",
                     {{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(limit_in("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            0);
  EXPECT_EQ(limit_in("nonsense", {}), 0);
}

#else

TEST(CpuLimit, IsTheSystemsCount) {
  // An affinity mask may narrow the standard library's figure, and a processor group ours.
  EXPECT_GE(detail::os::allowed_cpus(), std::min<int>(std::thread::hardware_concurrency(), 32));
}

#endif

}  // namespace
}  // namespace tilewright::test
