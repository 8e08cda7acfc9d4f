// Seeded random layouts and strides against the definitions, between guard pages.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "layout/reference.h"
#include "support/each_isa.h"
#include "support/guarded.h"
#include "tilewright/layout.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(RandomLayouts);

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}

  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  std::uint64_t bits() { return random_(); }

  Ints order(std::size_t rank, bool shuffled) {
    Ints dims(rank);
    std::iota(dims.begin(), dims.end(), 0);
    if (shuffled) std::ranges::shuffle(dims, random_);
    return dims;
  }

  /// Of rank 0 to 8, and now and then empty.
  Ints shape() {
    Ints extents(one_in(2) ? below(9) : 2);
    std::int64_t room = 3000;
    for (std::int64_t& extent : extents) {
      extent = 1 + below(std::min<std::int64_t>(room, extents.size() > 3 ? 4 : 70));
      room /= extent;
      if (one_in(60)) extent = 0;
    }
    return extents;
  }

 private:
  std::mt19937_64 random_;
};

/// Where a tensor's elements lie: dense, or in any order with gaps and reversals.
struct Placement {
  Placement(const Ints& extents, Dice& dice) : shape(extents), strides(extents.size()) {
    const bool dense = dice.one_in(2);
    const Ints order = dice.order(shape.size(), !dense && dice.one_in(2));
    std::int64_t step = !dense && dice.one_in(4) ? 2 : 1;
    for (auto d = order.rbegin(); d != order.rend(); ++d) {
      const std::int64_t reach = std::max<std::int64_t>(shape[*d] - 1, 0) * step;
      const bool reversed = !dense && dice.one_in(6);
      strides[*d] = reversed ? -step : step;
      origin += reversed ? reach : 0;
      size += reach;
      step += reach + (dense ? 0 : dice.below(2));
    }
  }

  std::int64_t offset(const Ints& index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(), origin);
  }

  Ints shape;
  Ints strides;
  std::int64_t origin = 0;
  std::int64_t size = 1;
};

template <class T>
struct RandomTensor : Placement {
  RandomTensor(const Ints& extents, Dice& dice)
      : Placement(extents, dice), memory(size, dice.one_in(2) ? Flush::start : Flush::end) {
    for (T& element : memory) element = static_cast<T>(dice.bits());
  }

  DynamicView<T> view() const { return {memory.data() + origin, shape, strides}; }

  /// What the memory, gaps included, should hold once each index has taken its element of `source`.
  template <class Locate>
  std::vector<T> expect_from(const RandomTensor& source, T padding, const Locate& locate) const {
    std::vector<T> expected(memory.begin(), memory.end());
    for_each_index(shape, [&](const Ints& index) {
      const std::optional<Ints> from = locate(index);
      expected[offset(index)] = from ? source.memory[source.offset(*from)] : padding;
    });
    return expected;
  }

  testing::AssertionResult holds(const Status& status, const std::vector<T>& expected) const {
    if (!status.ok()) return testing::AssertionFailure() << status.message();
    if (std::ranges::equal(memory, expected)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "wrong elements in " << testing::PrintToString(shape)
                                       << " with strides " << testing::PrintToString(strides);
  }

  Guarded<T> memory;
};

template <class T>
void check_pack_and_unpack(Dice& dice) {
  const Ints shape = dice.shape();
  Ints positions = dice.order(shape.size(), true);
  positions.resize(dice.below(std::ssize(shape) + 1));
  const Ints permutation = dice.order(shape.size(), dice.one_in(2));
  Ints tiles, outer = shape, packed_extents;
  for (const std::int64_t dim : positions) {
    tiles.push_back(shape.size() > 3 ? 1 + dice.below(2)
                    : dice.one_in(2) ? 1 << dice.below(5)
                                     : 1 + dice.below(9));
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
  ASSERT_EQ(pack(source.view(), packed.view(), tiling).ok(), !padded);
  ASSERT_TRUE(packed.holds(pack(source.view(), packed.view(), tiling, padding), expected));

  const auto restored = back.expect_from(source, 0, [](const Ints& index) { return index; });
  ASSERT_TRUE(back.holds(unpack(packed.view(), back.view(), tiling), restored));
}

template <class T>
void check_pad_and_fill(Dice& dice) {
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
  ASSERT_TRUE(out.holds(pad(source.view(), out.view(), low, high, value), expected));

  const auto filled = out.expect_from(source, 7, [](const Ints&) { return std::nullopt; });
  ASSERT_TRUE(out.holds(fill(out.view(), 7), filled));
}

template <class T>
void check_transpose(Dice& dice) {
  const Ints shape = dice.shape(), permutation = dice.order(shape.size(), true);
  Ints extents;
  for (const std::int64_t dim : permutation) extents.push_back(shape[dim]);
  const RandomTensor<T> source(shape, dice), out(extents, dice);
  const auto expected = out.expect_from(
      source, 0, [&](const Ints& index) { return source_of_packed(index, shape, {}, {}, permutation); });
  ASSERT_TRUE(out.holds(transpose(source.view(), out.view(), permutation), expected));
}

/// Each trial has its own seed, and so can be repeated alone.
void run_trials(int count, const std::array<void (*)(Dice&), 4>& checks) {
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    checks[seed % 4](dice);
  }
}

using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

TEST_P(RandomLayouts, PackMatchesItsDefinitionAndUnpackRestores) {
  run_trials(1200, {check_pack_and_unpack<uint8_t>, check_pack_and_unpack<uint16_t>,
                    check_pack_and_unpack<uint32_t>, check_pack_and_unpack<uint64_t>});
}

TEST_P(RandomLayouts, PadAndFillMatchTheirDefinitions) {
  run_trials(400, {check_pad_and_fill<uint8_t>, check_pad_and_fill<uint16_t>, check_pad_and_fill<uint32_t>,
                   check_pad_and_fill<uint64_t>});
}

TEST_P(RandomLayouts, TransposeMatchesItsDefinition) {
  run_trials(400, {check_transpose<uint8_t>, check_transpose<uint16_t>, check_transpose<uint32_t>,
                   check_transpose<uint64_t>});
}

}  // namespace
}  // namespace tilewright::test
