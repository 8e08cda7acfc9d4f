// Matmul among threads: its own, the caller's, and those of other calls.
#include <gtest/gtest.h>
#if !defined(_WIN32)
#include <dlfcn.h>
#endif

#include <atomic>

#include "process/host.h"
#include "process/product.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

/// A caller's pool that starts a thread for each task.
void run_on_new_threads(void*, std::int64_t count, Task task, void* closure) {
  std::vector<std::jthread> threads;
  for (std::int64_t i = 0; i < count; ++i) threads.emplace_back(task, closure, i);
}

TILEWRIGHT_SUITE_FOR_EACH_ISA(Threads);

TEST_P(Threads, DoNotChangeABit) {
  std::int64_t most_tasks = 0;
  const Context contexts[] = {{.threads = 2},
                              {.threads = 3},
                              {.threads = 7},
                              {.threads = 5, .parallel_for = run_backwards, .pool = &most_tasks},
                              {.threads = 3, .parallel_for = run_on_new_threads}};
  for (const auto [m, n, k] : {std::array{97, 101, 203}, {1, 1031, 517}, {1031, 1, 517}, {7, 259, 1201}}) {
    Product product(m, n, k);
    const PackedRhs<float> packed = *pack_rhs(product.rhs());
    const auto all_bits = [&](const Context& context) {
      std::vector<std::vector<std::uint32_t>> bits;
      EXPECT_TRUE(product.run(context).ok() && product.is_right());
      bits.push_back(product.take_bits());
      EXPECT_TRUE(matmul(product.lhs(), packed, product.out(), {.context = context}).ok() &&
                  product.is_right());
      bits.push_back(product.take_bits());
      const auto transposed = view(product.b.data(), {n, k}).transposed();
      EXPECT_TRUE(matmul(product.lhs(), transposed, product.out(), {.alpha = 0.3, .context = context}).ok());
      bits.push_back(product.take_bits());
      return bits;
    };
    const auto expected = all_bits({.threads = 1});
    for (const Context& context : contexts) {
      EXPECT_TRUE(all_bits(context) == expected) << m << 'x' << n << 'x' << k << " on " << context.threads;
    }
  }
  EXPECT_GT(most_tasks, 1);
  EXPECT_LE(most_tasks, 5);
}

TEST(Process, ThreadsThatMultiplyManySmallShapesGetTheirOwnPlans) {
  std::atomic<int> wrong{0};
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&wrong, thread] {
      // Far more shapes than the table of recent products has places.
      for (int turn = 0; turn < 600; ++turn) {
        Product product(1 + (turn + thread) % 13, 2 + turn % 11 * 3, 1 + thread);
        for (int call = 0; call < 20; ++call) wrong += static_cast<int>(!product.run().ok());
        wrong += static_cast<int>(!product.is_right());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Process, FlushToZeroSetAfterThePoolStartedGivesTheBitsOfOneThread) {
  Product product(131, 127, 129, 1e-20F);  // every product is denormal
  ASSERT_TRUE(product.run({.threads = 3}).ok());
  const auto usual = product.take_bits();
  const OddFloatModes modes;
  ASSERT_TRUE(product.run({.threads = 1}).ok());
  const auto expected = product.take_bits();
  EXPECT_FALSE(expected == usual);
  for (const ParallelFor pool : {ParallelFor{}, run_on_new_threads}) {
    ASSERT_TRUE(product.run({.threads = 3, .parallel_for = pool}).ok());
    EXPECT_TRUE(product.take_bits() == expected);
  }
}

TEST(Process, ManyThreadsCallAtOnce) {
  const Product weights(1, 150, 140);
  const PackedRhs<float> shared = *pack_rhs(weights.rhs());
  std::atomic<int> right{0};
  {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 12; ++caller) {  // more than the buffers that the library keeps
      callers.emplace_back([&, caller] {
        Product product(60 + caller, weights.n, weights.k);
        product.b = weights.b;
        for (int call = 0; call < 4; ++call) {
          const Context context = {.threads = 1 + (caller + call) % 3};
          const Status status = call % 2 == 0
                                    ? product.run(context)
                                    : matmul(product.lhs(), shared, product.out(), {.context = context});
          right += static_cast<int>(status.ok() && product.is_right());
          product.take_bits();
        }
      });
    }
  }
  EXPECT_EQ(right, 12 * 4);
}

TEST(Process, TheCallersPoolMayCallAgainFromInsideATask) {
  const ParallelFor nesting = [](void* right, std::int64_t count, Task task, void* closure) {
    std::vector<std::jthread> threads;
    for (std::int64_t i = 0; i < count; ++i) {
      threads.emplace_back([=] {
        Product inner(120, 130, 140);
        const ParallelFor pool = i % 2 == 0 ? nullptr : run_on_new_threads;
        const bool ok = inner.run({.threads = 2, .parallel_for = pool}).ok() && inner.is_right();
        *static_cast<std::atomic<int>*>(right) += ok ? 1 : -100;
        task(closure, i);
      });
    }
  };
  std::atomic<int> right{0};
  Product product(160, 170, 180);
  ASSERT_TRUE(product.run({.threads = 3, .parallel_for = nesting, .pool = &right}).ok());
  EXPECT_TRUE(product.is_right());
  EXPECT_GT(right, 1);
}

#if defined(_WIN32)

TEST(Process, APluginThatHasStartedThreadsStaysLoaded) {
  for (const int threads : {1, 3}) {
    const HMODULE plugin = LoadLibraryA(TILEWRIGHT_TEST_PLUGIN);
    ASSERT_NE(plugin, nullptr) << GetLastError();
    EXPECT_TRUE(std::bit_cast<bool (*)(int)>(GetProcAddress(plugin, "multiplies_on"))(threads));
    ASSERT_TRUE(FreeLibrary(plugin));
    EXPECT_EQ(GetModuleHandleA(TILEWRIGHT_TEST_PLUGIN) != nullptr, threads > 1);
  }
}

#else

TEST(Process, AForkedChildMultiplies) {
  const auto multiplies = [] {
    Product product(160, 170, 180);
    return product.run({.threads = 3}).ok() && product.is_right();
  };
  ASSERT_TRUE(multiplies());
  EXPECT_TRUE(holds_in_child(multiplies));
  EXPECT_TRUE(multiplies());
}

#if defined(TILEWRIGHT_TEST_PLUGIN)
TEST(Process, UnloadingAPluginEndsItsThreads) {
  const int before = other_threads().all;
  for (const bool asleep : {false, true}) {
    void* plugin = dlopen(TILEWRIGHT_TEST_PLUGIN, RTLD_NOW);
    ASSERT_NE(plugin, nullptr) << dlerror();
    EXPECT_TRUE(reinterpret_cast<bool (*)(int)>(dlsym(plugin, "multiplies_on"))(3));
    if (asleep) {
      EXPECT_TRUE(eventually(others_sleep));
      EXPECT_GT(other_threads().all, before);
    }
    ASSERT_EQ(dlclose(plugin), 0);
    EXPECT_EQ(dlopen(TILEWRIGHT_TEST_PLUGIN, RTLD_NOW | RTLD_NOLOAD), nullptr) << "it is still loaded";
    EXPECT_TRUE(eventually([&] { return other_threads().all <= before; }));
  }
  EXPECT_TRUE(holds_in_child([] { return true; })) << "the plugin left its fork handler behind";
}
#endif

#endif

}  // namespace
}  // namespace tilewright::test
