// Seeded random shapes, strides and elements, between guard pages.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "layout/reference.h"
#include "support/guarded.h"
#include "tilewright/layout.h"

namespace tilewright::test {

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

}  // namespace tilewright::test
