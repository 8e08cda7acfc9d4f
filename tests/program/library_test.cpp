// Compiled libraries, as an app calls them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <vector>

#include "contract/link.h"
#include "layers.h"
#include "ragged.h"
#include "relu.h"
#include "small.h"
#include "support/each_isa.h"
#include "support/guarded.h"
#include "tables.h"

#if !defined(__wasm__)
#include <pthread.h>
#endif

namespace tilewright::test {
namespace {

using std::int64_t;
using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

MATCHER(Succeeds, "") {
  *result_listener << arg.message;
  return arg.code == TILEWRIGHT_OK;
}

MATCHER_P2(IsRefused, code, words, "") {
  *result_listener << arg.code << ": " << arg.message;
  return arg.code == code && testing::Value(std::string(arg.message), HasSubstr(words));
}

struct Numbers : Guarded<float> {
  Numbers(int64_t count, int seed, Flush flush = Flush::end) : Guarded(count, flush) {
    for (int64_t i = 0; i < count; ++i) (*this)[i] = static_cast<float>((i * 7 + i / 5 + seed) % 9 - 4);
  }
  std::vector<float> copy() const { return {begin(), end()}; }
};

// The weights of layers.mlir, prepared.
struct Layers {
  explicit Layers(int64_t depth) : k(depth), w(3 * k, 1), b(3, 2) {
    const int64_t w_shape[] = {3, k};
    const int64_t b_shape[] = {3};
    std::size_t bytes = 0;
    EXPECT_THAT(layers_forward_prepared_bytes(nullptr, w_shape, nullptr, b_shape, &bytes, nullptr),
                Succeeds());
    memory.resize(bytes + 1);
    // They are gone once this returns.
    const Numbers own_w(3 * k, 1);
    const Numbers own_b(3, 2);
    EXPECT_THAT(
        layers_forward_prepare(own_w.data(), w_shape, own_b.data(), b_shape, &memory[1], bytes, nullptr),
        Succeeds());
  }

  const void* prepared() const { return &memory[1]; }

  std::vector<float> expected(const float* x, int64_t m) const {
    std::vector<float> y;
    for (int64_t row = 0; row < m; ++row) {
      float hidden[3];
      for (int j = 0; j < 3; ++j)
        hidden[j] = std::max(std::inner_product(x + row * k, x + row * k + k, w.data() + j * k, b[j]), 0.0F);
      y.insert(y.end(), {hidden[0] + hidden[2], hidden[1] + hidden[2]});
    }
    return y;
  }

  int64_t k;
  Numbers w;
  Numbers b;
  std::vector<char> memory;
};

std::vector<float> accumulated(const Numbers& a, const Numbers& b, std::vector<float> c) {
  for (int i = 0; i < 13 * 19; ++i) {
    for (int k = 0; k < 7; ++k) c[i] += a[i / 19 * 7 + k] * b[k * 19 + i % 19];
  }
  return c;
}

TILEWRIGHT_SUITE_FOR_EACH_ISA(CompiledLibrary);

TEST_P(CompiledLibrary, StaysWithinItsViewsAtAnySize) {
  for (const int64_t k : {0, 1, 37, 700}) {
    const Layers layers(k);
    for (const int64_t m : {0, 1, 2, 3, 5, 7, 11, 13, 150}) {
      for (const Flush flush : {Flush::start, Flush::end}) {
        const Numbers x(m * k, 3, flush);
        const Numbers y(m * 2, 4, flush);
        const int64_t x_shape[] = {m, k};
        int64_t y_shape[2];
        ASSERT_THAT(layers_forward_result_shapes(layers.prepared(), nullptr, x_shape, y_shape), Succeeds());
        ASSERT_THAT(y_shape, ElementsAre(m, 2));
        ASSERT_THAT(layers_forward(layers.prepared(), x.data(), x_shape, y.data(), y_shape, nullptr),
                    Succeeds());
        ASSERT_EQ(y.copy(), layers.expected(x.data(), m)) << m << "x" << k;
      }
    }
  }
}

TEST_P(CompiledLibrary, StaticShapesGiveTheSameCheckedOrNot) {
  for (const Flush flush : {Flush::start, Flush::end}) {
    const Numbers a(13 * 7, 1, flush), b(7 * 19, 2, flush), c(13 * 19, 3, flush), out(13 * 19, 4, flush);
    const std::vector<float> wanted = accumulated(a, b, c.copy());
    ASSERT_THAT(small_accumulate(a.data(), b.data(), c.data(), out.data(), nullptr), Succeeds());
    EXPECT_EQ(out.copy(), wanted);
    tilewright_selected selected;
    ASSERT_THAT(small_accumulate_select(nullptr, &selected), Succeeds());
    std::ranges::fill(out, 0);
    EXPECT_EQ(small_accumulate_unchecked(&selected, a.data(), b.data(), c.data(), out.data()), TILEWRIGHT_OK);
    EXPECT_EQ(out.copy(), wanted);
    // The start of the sums may be the result.
    ASSERT_THAT(small_accumulate(a.data(), b.data(), c.data(), c.data(), nullptr), Succeeds());
    EXPECT_EQ(c.copy(), wanted);
  }
}

TEST_P(CompiledLibrary, AFusedMapStaysWithinItsOperands) {
  for (const Flush flush : {Flush::start, Flush::end}) {
    const Numbers a(2 * 5, 1, flush), b(5 * 21, 2, flush), scales(2 * 21, 3, flush), out(2 * 21, 4, flush);
    std::vector<float> wanted(out.copy().size());
    for (int i = 0; i < 2 * 21; ++i) {
      for (int k = 0; k < 5; ++k) wanted[i] += a[i / 21 * 5 + k] * b[k * 21 + i % 21] * scales[i];
    }
    ASSERT_THAT(ragged_scale(a.data(), b.data(), scales.data(), out.data(), nullptr), Succeeds());
    EXPECT_EQ(out.copy(), wanted);
  }
}

#if defined(__x86_64__)
TEST_P(CompiledLibrary, PaddingRaisesNoFlagBesideAnInfinity) {
  const Numbers a(2 * 5, 1), b(5 * 21, 2), scales(2 * 21, 3), out(2 * 21, 4);
  for (const Numbers* operand : {&a, &b, &scales}) std::ranges::fill(*operand, 1);
  a[3] = INFINITY;
  std::feclearexcept(FE_ALL_EXCEPT);
  ASSERT_THAT(ragged_scale(a.data(), b.data(), scales.data(), out.data(), nullptr), Succeeds());
  ASSERT_THAT(relu_rectify(a.data(), b.data(), out.data(), nullptr), Succeeds());
  EXPECT_EQ(std::fetestexcept(FE_INVALID), 0);
  EXPECT_EQ(out[20], INFINITY);
}
#endif

#if defined(FE_UPWARD)
TEST_P(CompiledLibrary, RoundsToNearestWhateverTheCallersMode) {
  const Numbers a(2 * 5, 1), b(5 * 21, 2), scales(2 * 21, 3), out(2 * 21, 4);
  for (float& scale : scales) scale /= 7;
  ASSERT_THAT(ragged_scale(a.data(), b.data(), scales.data(), out.data(), nullptr), Succeeds());
  const std::vector<float> nearest = out.copy();
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    const tilewright_status status = ragged_scale(a.data(), b.data(), scales.data(), out.data(), nullptr);
    const int after = std::fegetround();
    std::fesetround(FE_TONEAREST);
    EXPECT_THAT(status, Succeeds());
    EXPECT_EQ(after, mode);
    EXPECT_EQ(out.copy(), nearest);
  }
}
#endif

TEST_P(CompiledLibrary, ChecksOnElementsComeBeforeAnyResultIsWritten) {
  Guarded<int64_t> keys(21), copied(21);
  Guarded<std::int32_t> found(21);
  std::vector<std::int32_t> wanted;
  for (int i = 0; i < 21; ++i) {
    keys[i] = i % 4;
    wanted.push_back((i % 4 + 1) * (i % 2 == 0 ? 10 : -10) / 3);
  }
  EXPECT_THAT(tables_forward(keys.data(), 0, copied.data(), found.data(), nullptr),
              IsRefused(TILEWRIGHT_INVALID_ARGUMENT, "tables.mlir:12:17: division by zero"));
  keys[20] = 4;
  EXPECT_THAT(tables_forward(keys.data(), 3, copied.data(), found.data(), nullptr),
              IsRefused(TILEWRIGHT_INVALID_ARGUMENT, "out of bounds"));
  tilewright_selected selected;
  ASSERT_THAT(tables_forward_select(nullptr, &selected), Succeeds());
  EXPECT_EQ(tables_forward_unchecked(&selected, keys.data(), 3, copied.data(), found.data()),
            TILEWRIGHT_INVALID_ARGUMENT);
  EXPECT_EQ(std::ranges::count(copied, 0) + std::ranges::count(found, 0), 42);

  keys[20] = 0;
  EXPECT_EQ(tables_forward_unchecked(&selected, keys.data(), 3, copied.data(), found.data()), TILEWRIGHT_OK);
  EXPECT_THAT(wanted, ElementsAreArray(found.begin(), found.end()));
  EXPECT_TRUE(std::ranges::equal(keys, copied));
}

TEST(CompiledCall, TakesAnyStrides) {
  const Layers layers(5);
  const Numbers columns(5 * 4, 1);
  const Numbers out(4 * 3, 2);
  std::vector<float> x;
  for (int i = 0; i < 20; ++i) x.push_back(columns[(4 - i % 5) * 4 + i / 5]);
  std::vector<float> wanted = out.copy();
  const std::vector<float> y = layers.expected(x.data(), 4);
  for (int i = 0; i < 8; ++i) wanted[i / 2 * 3 + i % 2] = y[i];

  const int64_t x_shape[] = {4, 5}, x_strides[] = {1, -4}, y_shape[] = {4, 2}, y_strides[] = {3, 1};
  const tilewright_view argument = {&columns[16], TILEWRIGHT_F32, 2, x_shape, x_strides};
  const tilewright_view result = {out.data(), TILEWRIGHT_F32, 2, y_shape, y_strides};
  ASSERT_THAT(tilewright_program_run(layers_forward_program, layers.prepared(), &argument, &result, nullptr),
              Succeeds());
  EXPECT_EQ(out.copy(), wanted);
}

TEST(CompiledCall, UsesTheCallersThreadsAndExactlyTheWorkspaceThatItAsksFor) {
  const Layers layers(900);
  const Numbers x(1001 * 900, 1);
  const Numbers y(1001 * 2, 2);
  const int64_t x_shape[] = {1001, 900}, y_shape[] = {1001, 2};
  int forks = 0;
  const auto backwards = [](void* pool, int64_t count, void (*task)(void*, int64_t), void* closure) {
    ++*static_cast<int*>(pool);
    while (count-- > 0) task(closure, count);
  };
  tilewright_context context = {3, backwards, &forks, nullptr, 0};
  std::size_t bytes = 0;
  ASSERT_THAT(layers_forward_workspace_bytes(layers.prepared(), nullptr, x_shape, &context, &bytes),
              Succeeds());
  const Guarded<char> workspace(bytes);
  context.workspace = workspace.data();
  context.workspace_bytes = bytes - 1;
  EXPECT_THAT(layers_forward(layers.prepared(), x.data(), x_shape, y.data(), y_shape, &context),
              IsRefused(TILEWRIGHT_WORKSPACE_TOO_SMALL, "workspace"));
  context.workspace_bytes = bytes;
  ASSERT_THAT(layers_forward(layers.prepared(), x.data(), x_shape, y.data(), y_shape, &context), Succeeds());
  EXPECT_EQ(y.copy(), layers.expected(x.data(), 1001));
  EXPECT_GT(forks, 0);
}

#if !defined(__wasm__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(CompiledCall, FitsASmallStack) {
  const auto calls = [](void*) -> void* {
    std::vector<int64_t> keys(21), copied(21);
    std::vector<std::int32_t> found(21);
    EXPECT_THAT(tables_forward(keys.data(), 5, copied.data(), found.data(), nullptr), Succeeds());
    const Layers layers(300);
    const Numbers x(50 * 300, 1), y(50 * 2, 2);
    const int64_t x_shape[] = {50, 300}, y_shape[] = {50, 2};
    EXPECT_THAT(layers_forward(layers.prepared(), x.data(), x_shape, y.data(), y_shape, nullptr), Succeeds());
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
#if !defined(_WIN32)
  pthread_attr_setguardsize(&attributes, 1 << 20);
#endif
  ASSERT_EQ(pthread_create(&thread, &attributes, calls, nullptr), 0);
  pthread_join(thread, nullptr);
}
#endif

TEST(CompiledCall, RefusesBadArgumentsAndWritesNothing) {
  const Layers layers(5);
  std::vector<float> x(20, 1), y(8, 7);
  const int64_t x_shape[] = {4, 5}, y_shape[] = {4, 2}, other[] = {5, 4}, negative[] = {-4, 5},
                huge[] = {int64_t{1} << 60, 5};
  const void* weights = layers.prepared();
  const auto invalid = [](const char* words) { return IsRefused(TILEWRIGHT_INVALID_ARGUMENT, words); };
  EXPECT_THAT(layers_forward(weights, x.data(), other, y.data(), y_shape, nullptr),
              invalid("layers.mlir:14:11: linalg.matmul: lhs is 5x4 but rhs is 5x3"));
  EXPECT_THAT(layers_forward(weights, x.data(), x_shape, y.data(), other, nullptr),
              invalid("result 0 is 5x4, but must be 4x2"));
  EXPECT_THAT(layers_forward(weights, x.data(), negative, y.data(), y_shape, nullptr), invalid("%x is -4x5"));
  EXPECT_THAT(layers_forward(weights, nullptr, x_shape, y.data(), y_shape, nullptr),
              invalid("%x is 4x5 but its data is null"));
  EXPECT_THAT(layers_forward(weights, x.data(), nullptr, y.data(), y_shape, nullptr),
              invalid("the shape of %x is null"));
  EXPECT_THAT(layers_forward(nullptr, x.data(), x_shape, y.data(), y_shape, nullptr),
              invalid("prepared weights are null"));
  EXPECT_THAT(layers_forward(std::vector<char>(256).data(), x.data(), x_shape, y.data(), y_shape, nullptr),
              invalid("not prepared by this library"));
  EXPECT_THAT(layers_forward(weights, x.data(), x_shape, &x[12], y_shape, nullptr),
              IsRefused(TILEWRIGHT_OVERLAP, "result 0 overlaps %x"));
  const tilewright_context shared = {1, nullptr, nullptr, y.data(), 1 << 20};
  EXPECT_THAT(layers_forward(weights, x.data(), x_shape, y.data(), y_shape, &shared),
              IsRefused(TILEWRIGHT_OVERLAP, "the workspace overlaps"));
  std::size_t bytes = 0;
  EXPECT_THAT(layers_forward_workspace_bytes(weights, nullptr, huge, nullptr, &bytes),
              IsRefused(TILEWRIGHT_OUT_OF_MEMORY, "too large"));
  const tilewright_view doubles = {x.data(), TILEWRIGHT_F64, 2, x_shape, nullptr};
  EXPECT_THAT(tilewright_program_run(layers_forward_program, weights, &doubles, &doubles, nullptr),
              invalid("%x has elements of f64, but must have f32"));
  tilewright_selected selected;
  EXPECT_THAT(tilewright_program_select(layers_forward_program, weights, nullptr, &selected),
              invalid("static shapes"));
  EXPECT_THAT(x, Each(1));
  EXPECT_THAT(y, Each(7));

  // Only the start of the sums may be the result, and only exactly.
  const Numbers all(13 * 19 + 1, 1), b(7 * 19, 2);
  EXPECT_THAT(small_accumulate(all.data(), b.data(), all.data(), all.data(), nullptr),
              IsRefused(TILEWRIGHT_OVERLAP, "overlaps %a"));
  EXPECT_THAT(small_accumulate(b.data(), b.data(), all.data(), &all[1], nullptr),
              IsRefused(TILEWRIGHT_OVERLAP, "overlaps %c"));
}

TEST(CompiledCall, ChecksTheWeightsAsItPreparesThem) {
  const std::vector<float> w(15), b(4);
  const int64_t w_shape[] = {3, 5}, three[] = {3}, four[] = {4};
  std::vector<char> memory(1 << 16, 1);
  EXPECT_THAT(layers_forward_prepare(w.data(), w_shape, b.data(), three, memory.data(), 64, nullptr),
              IsRefused(TILEWRIGHT_INVALID_ARGUMENT, "but have 64"));
  EXPECT_THAT(
      layers_forward_prepare(w.data(), w_shape, b.data(), four, memory.data(), memory.size(), nullptr),
      IsRefused(TILEWRIGHT_INVALID_ARGUMENT, "layers.mlir:13"));
  EXPECT_THAT(memory, Each(1));
}

TEST(CompiledCall, RefusesARuntimeOfAnotherVersion) {
  // What the library sees from a runtime one release ahead, and what that runtime would see.
  const tilewright_program newer = [](void* address) {
    auto& link = *static_cast<detail::Link*>(address);
    link.runtime_version += 1 << 16;
    small_accumulate_program(address);
    EXPECT_EQ(link.plan, 0U);
    return 0;
  };
  EXPECT_THAT(tilewright_program_run(newer, nullptr, nullptr, nullptr, nullptr),
              IsRefused(TILEWRIGHT_UNSUPPORTED, "compiled by tilewright " TILEWRIGHT_VERSION));
}

}  // namespace
}  // namespace tilewright::test
