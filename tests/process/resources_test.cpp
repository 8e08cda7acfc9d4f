// What a call takes from the process, and what it does when there is none left: memory, threads and stack.
// The linker sends the library's calls to the allocator and to pthread_create through this file.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <functional>

#include "process/host.h"
#include "process/product.h"
#include "support/blas.h"
#include "support/each_isa.h"
#include "support/guarded.h"
#include "support/scratch.h"
#include "tilewright/layout.h"

namespace {

/// Counts requests, and grants the first `granted`.
struct Supply {
  bool take() { return asked++ < granted; }
  void reset(int limit = INT_MAX) {
    asked = 0;
    granted = limit;
  }

  std::atomic<int> asked{0};
  std::atomic<int> granted{INT_MAX};
};

Supply allocations, thread_starts;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
extern "C" {
decltype(malloc) __real_malloc;
decltype(aligned_alloc) __real_aligned_alloc;
decltype(pthread_create) __real_pthread_create;

void* __wrap_malloc(std::size_t bytes) { return allocations.take() ? __real_malloc(bytes) : nullptr; }
void* __wrap_aligned_alloc(std::size_t alignment, std::size_t bytes) {
  return allocations.take() ? __real_aligned_alloc(alignment, bytes) : nullptr;
}
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                          void* data) {
  return thread_starts.take() ? __real_pthread_create(thread, attributes, start, data) : EAGAIN;
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace tilewright::test {
namespace {

using testing::HasSubstr;

/// While it lives, the library has no memory in hand, and gets only so many allocations and threads.
struct Rations {
  Rations(int allocation_limit, int thread_limit) {
    detail::release_kept_scratch();
    allocations.reset(allocation_limit);
    thread_starts.reset(thread_limit);
  }
  Rations(const Rations&) = delete;
  Rations& operator=(const Rations&) = delete;
  ~Rations() {
    allocations.reset();
    thread_starts.reset();
  }
};

/// A transposed rhs must be packed, so this product needs a workspace under any schedule.
struct NeedsWorkspace : Product {
  NeedsWorkspace() : Product(150, 160, 170) { rhs_by_columns = true; }
  std::size_t workspace_bytes(const Context& context) {
    return *matmul_workspace_bytes(lhs(), rhs(), out(), {.context = context});
  }
  void run_through_blas() {
    cblas_sgemm(kRowMajor, kNoTrans, kTrans, m, n, k, 1, a.data(), k, b.data(), k, 0, c.data(), n);
  }
};

void on_a_128_kib_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
  ASSERT_EQ(pthread_attr_setguardsize(&attributes, 1 << 20), 0);  // too wide for a large frame to step over
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(__real_pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TILEWRIGHT_SUITE_FOR_EACH_ISA(Resources);

TEST_P(Resources, TheCallersWorkspaceAndPoolAreAllThatACallUses) {
  NeedsWorkspace product;
  std::int64_t most_tasks = 0;
  for (Context context :
       {Context{.threads = 1}, {.threads = 4, .parallel_for = run_backwards, .pool = &most_tasks}}) {
    // Exactly as large as the query says, and so of no particular alignment.
    const Guarded<std::byte> workspace(product.workspace_bytes(context));
    ASSERT_GT(workspace.size(), 0U);
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.size();
    const PackedLayout layout = *preferred_layout<float>(product.k, product.n);
    const Guarded<std::byte> packed(*packed_bytes(layout));
    std::vector<float> tiles(std::size_t{19} * 22 * 8 * 8);

    const Rations none(0, 0);
    EXPECT_TRUE(product.run(context).ok() && product.is_right());
    EXPECT_TRUE(pack_rhs(product.rhs(), layout, packed.data(), packed.size(), context).ok());
    EXPECT_TRUE(
        pack(product.lhs(), view(tiles.data(), {19, 22, 8, 8}), {{0, 1}, {8, 8}}, 0.0F, context).ok());
    EXPECT_EQ(allocations.asked, 0);
    EXPECT_EQ(thread_starts.asked, 0);
  }
  EXPECT_GT(most_tasks, 1);
}

TEST_P(Resources, BlasMultipliesWithNoMemoryAndNoThreadsOnASmallStack) {
  NeedsWorkspace product;
  const Rations none(0, 0);
  on_a_128_kib_stack([&] { product.run_through_blas(); });
  EXPECT_GT(allocations.asked, 0);
  EXPECT_TRUE(product.is_right());
}

/// Ones times ones through the longest epilogue, and then through each other kind of call.
template <class L, class R, class O, class Options>
void expect_calls_to_work(L lhs_one, R rhs_one, const Options& options) {
  constexpr int kM = 37, kN = 150, kK = 90;
  const std::vector<L> a(kM * kK, lhs_one);
  const std::vector<R> b(kK * kN, rhs_one);
  std::vector<O> c(kM * kN);
  const auto lhs = view(a.data(), {kK, kM}).transposed();
  const auto out = view(c.data(), {kN, kM}).transposed();
  EXPECT_STREQ(matmul(lhs, view(b.data(), {kK, kN}), out, options).message(), "");
  EXPECT_STREQ(matmul(lhs, *pack_rhs(view(b.data(), {kK, kN})), out, options).message(), "");
}

TEST_P(Resources, EveryKindOfCallFitsA128KibStack) {
  on_a_128_kib_stack([] {
    const MatmulOptions fused = {.alpha = 0.5, .beta = 2, .activation = Activation::gelu_erf, .max = 6};
    expect_calls_to_work<float, float, float>(1, 1, fused);
    expect_calls_to_work<double, double, double>(1, 1, fused);
    expect_calls_to_work<Float16, Float16, Float16>({0x3c00}, {0x3c00}, fused);
    expect_calls_to_work<float, BFloat16, BFloat16>(1, {0x3f80}, fused);
    expect_calls_to_work<float, std::int8_t, std::uint8_t>(
        1, 1, QuantizedOptions{.find_lhs_scale = true, .rhs_zero_point = 3, .activation = Activation::silu});

    const std::vector<float> ones(3 * 5 * 7 * 64, 1);
    std::vector<float> tiles(3 * 5 * 8 * 8), plain(24 * 35);
    const auto sums = view(tiles.data(), {8, 8, 3, 5});
    EXPECT_TRUE(mmt4d(view(ones.data(), {8, 8, 3, 7}), view(ones.data(), {8, 8, 5, 7}), sums).ok());
    EXPECT_TRUE(unpack(sums, view(plain.data(), {24, 35}), {{0, 1}, {3, 5}}).ok());
    EXPECT_THAT(plain, testing::Each(56));

    std::vector<BFloat16> narrow(plain.size());
    EXPECT_TRUE(
        convert_and_pack(view(plain.data(), {24, 35}), view(narrow.data(), {4, 35, 6}), {{0}, {6}}).ok());
    EXPECT_EQ(narrow.back().bits, 0x4260);
  });
}

TEST(Shortage, OfMemoryIsAStatusAndNothingIsWritten) {
  NeedsWorkspace product;
  const Rations none(0, INT_MAX);
  const Status status = product.run({});
  EXPECT_EQ(status.code(), StatusCode::out_of_memory);
  EXPECT_THAT(status.message(), HasSubstr("cannot allocate"));
  EXPECT_TRUE(product.is_untouched());
  EXPECT_EQ(pack_rhs(product.rhs()).status().code(), StatusCode::out_of_memory);
}

TEST(Shortage, OfWorkspaceIsAStatusAndNothingIsWritten) {
  NeedsWorkspace product;
  const Guarded<std::byte> workspace(product.workspace_bytes({.threads = 1}) - 1);
  const Status status =
      product.run({.threads = 1, .workspace = workspace.data(), .workspace_bytes = workspace.size()});
  EXPECT_EQ(status.code(), StatusCode::workspace_too_small);
  EXPECT_THAT(status.message(), HasSubstr(std::to_string(workspace.size() + 1)));
  EXPECT_TRUE(product.is_untouched());
}

TEST(Shortage, OfThreadsInAForkedChildLeavesTheWorkToThoseThereAre) {
  for (const int granted : {0, 1}) {
    // A child's pool is empty, whatever ran before.
    EXPECT_TRUE(holds_in_child([=] {
      Product product(260, 270, 180);
      const Rations few(INT_MAX, granted);
      return product.run({.threads = 4}).ok() && product.is_right() && thread_starts.asked > granted;
    })) << granted;
  }
}

TEST(Repeating, ACallAllocatesNothingMore) {
  NeedsWorkspace product;
  const Rations one(1, INT_MAX);
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(product.run({}).ok());
}

}  // namespace
}  // namespace tilewright::test
