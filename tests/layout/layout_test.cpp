// Layouts with known answers, very large tensors and threads.
#include "tilewright/layout.h"

#include <gmock/gmock.h>

#include <bit>
#include <numeric>
#include <vector>

#include "support/guarded.h"

namespace tilewright::test {
namespace {

using testing::Each;
using testing::ElementsAre;

#define ASSERT_OK(call) ASSERT_STREQ((call).message(), "")

std::vector<int> counting(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Layout, InfersPackedShapes) {
  EXPECT_EQ(*packed_shape({128, 256}, {{0, 1}, {8, 32}}), Indices({16, 8, 8, 32}));
  EXPECT_EQ(*packed_shape({128, 256}, {{0, 1}, {8, 32}, {1, 0}}), Indices({8, 16, 8, 32}));
  EXPECT_EQ(*packed_shape({13, 15}, {{0, 1}, {8, 2}}), Indices({2, 8, 8, 2}));
  EXPECT_EQ(*packed_shape({2, 6, 4, 3}, {{1, 2}, {3, 2}}), Indices({2, 2, 2, 3, 3, 2}));
  EXPECT_TRUE(*needs_padding({13, 15}, {{0, 1}, {8, 2}}));
  EXPECT_FALSE(*needs_padding({16, 15}, {{0}, {8}}));
}

TEST(Layout, APermutationNamesTheSourceOfEachOuterDimension) {
  const std::vector<int> source = counting(48);
  std::vector<int> out(48);
  ASSERT_OK(pack(view(source.data(), {2, 3, 8}), view(out.data(), {3, 4, 2, 2}),
                 {.inner_dims_pos = {2}, .inner_tiles = {2}, .outer_dims_perm = {1, 2, 0}}));
  out.resize(8);
  EXPECT_THAT(out, ElementsAre(0, 1, 24, 25, 2, 3, 26, 27));
}

TEST(Layout, TilesFollowThePositionsWhenEveryOuterExtentIsOne) {
  const std::vector<int> source = counting(6);
  int out[6];
  ASSERT_OK(pack(view(source.data(), {2, 1, 3}), view(out, {1, 1, 1, 3, 2}), {{2, 0}, {3, 2}, {1, 2, 0}}));
  EXPECT_THAT(out, ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Layout, ABroadcastSourceIsStillPadded) {
  const int seven = 7;
  int out[4];
  ASSERT_OK(pack(view(&seven, {3}, {0}), view(out, {1, 4}), {{0}, {4}}, 9));
  EXPECT_THAT(out, ElementsAre(7, 7, 7, 9));
}

TEST(Layout, PacksAStridedView) {
  const std::vector<int> source = counting(8);
  int out[4];
  ASSERT_OK(pack(view(source.data(), {2, 2}, {4, 2}), view(out, {1, 1, 2, 2}), {{1, 0}, {2, 2}}));
  EXPECT_THAT(out, ElementsAre(0, 4, 2, 6));
}

TEST(Layout, TakesNegativeStridesAndAnyStrideOnAUnitDimension) {
  const std::vector<int> source = counting(3);
  for (const std::int64_t stride : {std::int64_t{0}, INT64_MAX, INT64_MIN}) {
    int out[4];
    ASSERT_OK(
        pack(view(&source[2], {1, 3}, {stride, -1}), view(out, {1, 2, 2}, {stride, 2, 1}), {{1}, {2}}, 9));
    EXPECT_THAT(out, ElementsAre(2, 1, 0, 9));
  }
}

TEST(Layout, KeepsTheBitsOfNegativeZeroASignallingNanAndADenormal) {
  using Bits = std::array<std::uint32_t, 3>;
  const Bits bits = {0x80000000, 0x7f800001, 1};
  const auto source = std::bit_cast<std::array<float, 3>>(bits);
  std::array<float, 4> packed;
  std::array<float, 3> back;
  ASSERT_OK(pack(view(source.data(), {3}), view(packed.data(), {2, 2}), {{0}, {2}}, source[1]));
  ASSERT_OK(unpack(view(packed.data(), {2, 2}), view(back.data(), {3}), {{0}, {2}}));
  EXPECT_EQ(std::bit_cast<Bits>(back), bits);
  EXPECT_EQ(std::bit_cast<std::uint32_t>(packed[3]), bits[1]);
}

TEST(Layout, EmptyTensorsNeedNoData) {
  float* const none = nullptr;
  ASSERT_OK(pack(view(none, {0, 5}), view(none, {0, 3, 4, 2}), {{0, 1}, {4, 2}}));
  ASSERT_OK(unpack(view(none, {0, 3, 4, 2}), view(none, {0, 5}), {{0, 1}, {4, 2}}));
  ASSERT_OK(transpose(view(none, {0, 5}), view(none, {5, 0}), {1, 0}));
  ASSERT_OK(fill(view(none, {INT64_MAX, INT64_MAX, 0}), 1));
  float out[6] = {};
  ASSERT_OK(pad(view(none, {0, 2}), view(out, {2, 3}), {1, 0}, {1, 1}, 4));
  EXPECT_THAT(out, Each(4));
}

TEST(Layout, TheValueMayBeAnElementOfOut) {
  const int source[] = {1};
  int out[] = {0, 5, 0};
  ASSERT_OK(pad(view(source, {1}), view(out, {3}), {1}, {1}, out[1]));
  EXPECT_THAT(out, ElementsAre(5, 1, 5));
}

#if !defined(__wasm__)  // which has 32-bit addresses
TEST(Layout, TakesRowsThatAre2To31ElementsApart) {
  constexpr std::int64_t kStride = std::int64_t{1} << 31;
  const Guarded<std::uint16_t> sparse(2 * kStride + 40);
  std::vector<std::uint16_t> source(120), back(120);
  std::iota(source.begin(), source.end(), 1);
  const auto rows = view(sparse.data(), {3, 40}, {kStride, 1});
  ASSERT_OK(transpose(view(source.data(), {40, 3}), rows, {1, 0}));
  EXPECT_EQ(sparse[2 * kStride + 39], 120);
  ASSERT_OK(pack(rows, view(back.data(), {1, 40, 3}), {{0}, {3}}));
  EXPECT_EQ(back, source);
}

TEST(Layout, PacksMoreThan2To31Elements) {
  // The source is untouched zero pages, but for a diagonal. Only out takes memory.
  constexpr std::int64_t kSide = 46341, kTile = 128, kTiles = 363;
  const Guarded<std::uint8_t> source(kSide * kSide), out(kTiles * kTiles * kTile * kTile);
  std::vector<std::int64_t> marked = {kSide - 1};
  for (std::int64_t i = 0; i < kSide; i += 101) marked.push_back(i);
  for (const std::int64_t i : marked) source[i * kSide + i] = 1;
  ASSERT_OK(pack(view(source.data(), {kSide, kSide}), view(out.data(), {kTiles, kTiles, kTile, kTile}),
                 {{0, 1}, {kTile, kTile}}, 2));
  for (const std::int64_t i : marked) {
    ASSERT_EQ(out[((i / kTile * (kTiles + 1)) * kTile + i % kTile) * kTile + i % kTile], 1) << i;
  }
  // Summing eight bytes at a time keeps this quick.
  std::int64_t set_bits = 0;
  for (const std::uint64_t word : std::span(reinterpret_cast<std::uint64_t*>(out.data()), out.size() / 8)) {
    if (word != 0) set_bits += std::popcount(word);
  }
  EXPECT_EQ(set_bits, std::ssize(marked) + std::ssize(out) - std::ssize(source));
}
#endif

TEST(Layout, ThreadsShareALargeRequestAndChangeNothing) {
  const std::vector<int> source = counting(1001 * 1003);
  const Tiling tiling = {{0, 1}, {16, 2}};
  const Indices shape = *packed_shape({1001, 1003}, tiling);
  const auto packed_with = [&](const Context& context) {
    std::vector<int> out(1008 * 1004);
    EXPECT_TRUE(pack(view(source.data(), {1001, 1003}), view(out.data(), shape), tiling, -1, context).ok());
    return out;
  };
  const std::vector<int> expected = packed_with({.threads = 1});
  EXPECT_EQ(expected[3], 1004);
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(packed_with({.threads = threads}) == expected) << threads;

  std::int64_t most_tasks = 0;
  const ParallelFor backwards = [](void* pool, std::int64_t count, Task task, void* closure) {
    auto& most = *static_cast<std::int64_t*>(pool);
    most = std::max(most, count);
    while (count-- > 0) task(closure, count);
  };
  EXPECT_TRUE(packed_with({.threads = 3, .parallel_for = backwards, .pool = &most_tasks}) == expected);
  EXPECT_EQ(most_tasks, 3);
}

}  // namespace
}  // namespace tilewright::test
