// Seeded random layouts and strides against the definitions, between guard pages.
#include <gtest/gtest.h>

#include "contract/move_table.h"
#include "layout/random_tensors.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(RandomLayouts);

/// The public calls.
struct Stock {
  Stock(Dice&, int) {}

  Status pack(const auto&... arguments) const { return tilewright::pack(arguments...); }
  Status unpack(const auto&... arguments) const { return tilewright::unpack(arguments...); }
  Status transpose(const auto&... arguments) const { return tilewright::transpose(arguments...); }
  Status pad(const auto&... arguments) const { return tilewright::pad(arguments...); }
  Status fill(const auto&... arguments) const { return tilewright::fill(arguments...); }
};

/// The same calls under a random rule that streams at any size, in pieces for up to three threads.
class Streamed {
 public:
  static inline std::int64_t lines = 0;

  Streamed(Dice& dice, int element_bytes) {
    using namespace detail;
    const MoveTable* tables[] = {&tilewright_move_1, &tilewright_move_2, &tilewright_move_4,
                                 &tilewright_move_8};
    mover_ = *select_mover(*tables[std::countr_zero<unsigned>(element_bytes)], usable_isas());
    rules_[0] = rules_[1] = mover_.walks.back();
    rules_[0].streams = true;
    rules_[0].stages = may_stage_ = !dice.one_in(8);
    rules_[0].read_bytes = 1 + dice.below(3000);
    rules_[0].write_bytes = 256 + dice.below(600);
    rules_[0].block_bytes = 1 + dice.below(3000);
    rules_[0].thread_bytes = 1 + dice.below(3000);
    rules_[0].block_order = static_cast<Side>(dice.below(2));
    rules_[0].read_streams = dice.below(17);
    mover_.walks = rules_;
    if (dice.one_in(3)) mover_.streamed = nullptr;
    stock_kernel_ = mover_.stream;
    if (stock_kernel_ != nullptr) mover_.stream = count_and_stream;
    context_.threads = 1 + static_cast<int>(dice.below(3));
    context_.parallel_for = [](void*, std::int64_t count, Task task, void* closure) {
      while (count-- > 0) task(closure, count);
    };
  }
  Streamed(const Streamed&) = delete;

  static bool has_a_kernel() { return stock_kernel_ != nullptr; }

  Status pack(const auto& source, const auto& out, const Tiling& tiling, const auto&... padding) const {
    const void* value = nullptr;
    ((value = &padding), ...);
    return detail::pack(table_, detail::strided(source), detail::strided(out), detail::lists_of(tiling),
                        value, context_);
  }
  Status unpack(const auto& source, const auto& out, const Tiling& tiling) const {
    return detail::unpack(table_, detail::strided(source), detail::strided(out), detail::lists_of(tiling),
                          context_);
  }
  Status transpose(const auto& source, const auto& out, const Ints& permutation) const {
    return detail::transpose(table_, detail::strided(source), detail::strided(out), permutation, context_);
  }
  Status pad(const auto& source, const auto& out, const Ints& low, const Ints& high,
             const auto& value) const {
    return detail::pad(table_, detail::strided(source), detail::strided(out), low, high, &value, context_);
  }
  Status fill(const auto& out, const auto& value) const {
    return detail::fill(table_, detail::strided(out), &value, context_);
  }

 private:
  static int count_and_stream(const void* arguments) {
    const auto& stream = *static_cast<const detail::StreamArguments*>(arguments);
    EXPECT_TRUE(may_stage_);
    EXPECT_TRUE(stream.lines == 0 || stream.to % 64 == 0);
    lines += stream.lines;
    return stock_kernel_(arguments);
  }

  static inline detail::Kernel stock_kernel_ = nullptr;
  static inline bool may_stage_ = true;
  detail::WalkRule rules_[2] = {};
  detail::Mover mover_ = {};
  detail::MoveTable table_ = {{&mover_, 1}};
  Context context_;
};

template <class T, class Calls>
void check_pack_and_unpack(Dice& dice, const Calls& calls, const Ints& shape) {
  Ints positions = dice.order(shape.size(), true);
  positions.resize(dice.below(std::ssize(shape) + 1));
  const Ints permutation = dice.order(shape.size(), dice.one_in(2));
  Ints tiles, outer = shape, packed_extents;
  for (const std::int64_t dim : positions) {
    tiles.push_back(shape.size() > 3 ? 1 + dice.below(2)
                    : dice.one_in(2) ? 1 << dice.below(5)
                                     : 1 + dice.below(dice.one_in(2) ? 9 : 26));
    outer[dim] = (shape[dim] + tiles.back() - 1) / tiles.back();
  }
  for (const std::int64_t dim : permutation) packed_extents.push_back(outer[dim]);
  packed_extents.insert(packed_extents.end(), tiles.begin(), tiles.end());
  const Tiling tiling = {positions, tiles, std::ranges::is_sorted(permutation) ? Ints() : permutation};
  ASSERT_EQ(*packed_shape(shape, tiling), Indices(packed_extents));

  const bool spare = !shape.empty() && dice.one_in(5);
  if (spare) ++packed_extents[dice.below(std::ssize(shape))];
  const RandomTensor<T> source(shape, dice), packed(packed_extents, dice), back(shape, dice);
  const auto padding = static_cast<T>(dice.bits());
  bool padded = false;
  const auto expected = packed.expect_from(source, padding, [&](const Ints& index) {
    auto from = source_of_packed(index, shape, positions, tiles, permutation);
    padded |= !from;
    return from;
  });
  ASSERT_TRUE(spare || *needs_padding(shape, tiling) == padded);
  ASSERT_EQ(calls.pack(source.view(), packed.view(), tiling).ok(), !padded);
  ASSERT_TRUE(packed.holds(calls.pack(source.view(), packed.view(), tiling, padding), expected));

  const auto restored = back.expect_from(source, 0, [](const Ints& index) { return index; });
  ASSERT_TRUE(back.holds(calls.unpack(packed.view(), back.view(), tiling), restored));
}

template <class T, class Calls>
void check_pad_and_fill(Dice& dice, const Calls& calls) {
  const Ints shape = dice.shape();
  Ints low, high, extents;
  for (const std::int64_t extent : shape) {
    const int most = shape.size() > 3 ? 2 : 12;
    low.push_back(dice.one_in(2) ? 0 : dice.below(most));
    high.push_back(dice.one_in(2) ? 0 : dice.below(most));
    extents.push_back(low.back() + extent + high.back());
  }
  ASSERT_EQ(*padded_shape(shape, low, high), Indices(extents));
  const RandomTensor<T> source(shape, dice), out(extents, dice);
  const auto value = static_cast<T>(dice.bits());
  const auto expected =
      out.expect_from(source, value, [&](const Ints& index) { return source_of_padded(index, shape, low); });
  ASSERT_TRUE(out.holds(calls.pad(source.view(), out.view(), low, high, value), expected));

  const auto filled = out.expect_from(source, 7, [](const Ints&) { return std::nullopt; });
  ASSERT_TRUE(out.holds(calls.fill(out.view(), T{7}), filled));
}

template <class T, class Calls>
void check_transpose(Dice& dice, const Calls& calls) {
  const Ints shape = dice.shape(), permutation = dice.order(shape.size(), true);
  Ints extents;
  for (const std::int64_t dim : permutation) extents.push_back(shape[dim]);
  const RandomTensor<T> source(shape, dice), out(extents, dice);
  const auto expected = out.expect_from(
      source, 0, [&](const Ints& index) { return source_of_packed(index, shape, {}, {}, permutation); });
  ASSERT_TRUE(out.holds(calls.transpose(source.view(), out.view(), permutation), expected));
}

/// Each trial has its own seed, and so can be repeated alone.
template <class Calls, class Check>
void run_trials(int count, const Check& check) {
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Calls calls(dice, 1 << seed % 4);
    if (seed % 4 == 0) check(std::uint8_t{}, dice, calls);
    if (seed % 4 == 1) check(std::uint16_t{}, dice, calls);
    if (seed % 4 == 2) check(std::uint32_t{}, dice, calls);
    if (seed % 4 == 3) check(std::uint64_t{}, dice, calls);
  }
}

template <class Check>
void check_stock_and_streamed(int count, const Check& check) {
  run_trials<Stock>(count, check);
  Streamed::lines = 0;
  run_trials<Streamed>(count, check);
  EXPECT_EQ(Streamed::lines > count, Streamed::has_a_kernel());
}

TEST_P(RandomLayouts, PackMatchesItsDefinitionAndUnpackRestores) {
  check_stock_and_streamed(1200, []<class T>(T, Dice& dice, const auto& calls) {
    check_pack_and_unpack<T>(dice, calls, dice.shape());
  });
}

/// These have many blocks to a band and many bands, and sides that are long enough for blocks to overlap.
TEST_P(RandomLayouts, LargeMatricesStreamExactly) {
  run_trials<Streamed>(100, []<class T>(T, Dice& dice, const Streamed& calls) {
    const std::int64_t rounding = dice.one_in(2) ? 1 : 16;
    Ints shape = {(600 + dice.below(900)) / std::int64_t{sizeof(T)} / rounding * rounding,
                  16 + dice.below(40)};
    if (dice.one_in(2)) std::swap(shape[0], shape[1]);
    check_pack_and_unpack<T>(dice, calls, shape);
  });
}

TEST_P(RandomLayouts, AnUnpackDoesNotWalkThroughAHugeTile) {
  constexpr std::int64_t kTile = std::int64_t{1} << 50;
  Dice dice(0);
  const Streamed calls(dice, 1);
  const std::uint8_t seven = 7;
  std::vector<std::uint8_t> out(5000);
  const DynamicView<const std::uint8_t> repeated = {&seven, {1, kTile}, {0, 0}};
  ASSERT_TRUE(calls.unpack(repeated, view(out.data(), {5000}), {{0}, {kTile}}).ok());
  EXPECT_EQ(std::ranges::count(out, 7), 5000);
}

TEST_P(RandomLayouts, PadAndFillMatchTheirDefinitions) {
  check_stock_and_streamed(
      400, []<class T>(T, Dice& dice, const auto& calls) { check_pad_and_fill<T>(dice, calls); });
}

TEST_P(RandomLayouts, TransposeMatchesItsDefinition) {
  check_stock_and_streamed(
      400, []<class T>(T, Dice& dice, const auto& calls) { check_transpose<T>(dice, calls); });
}

}  // namespace
}  // namespace tilewright::test
