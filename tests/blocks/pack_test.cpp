// Packing blocks that are quantized already.
#include <gmock/gmock.h>

#include <array>
#include <deque>

#include "blocks/packed_reader.h"

namespace tilewright::test {
namespace {

using enum BlockFormat;
using testing::Each;

/// Copies of matrices, with each array against a guard page or one byte from it.
class GuardedParts {
 public:
  void add(const RawMatrix& matrix, Flush flush) {
    const auto guard = [&](const std::vector<std::uint8_t>& bytes) {
      const auto& copy = arrays_.emplace_back(bytes.size() + (flush == Flush::start ? 1 : 0), flush);
      return std::copy_backward(bytes.begin(), bytes.end(), copy.end());
    };
    RawBlocks& raw = parts.emplace_back(matrix.raw());
    raw.data = guard(matrix.data);
    raw.scales = guard(matrix.scales);
    raw.zero_points = guard(matrix.zero_points);
  }

  std::vector<RawBlocks> parts;

 private:
  std::deque<Guarded<std::uint8_t>> arrays_;
};

void expect_holds(const BlockRhs& rhs, const std::vector<RawMatrix>& parts) {
  const PackedReader packed(rhs.layout(), rhs.data());
  ASSERT_EQ(*packed_block_bytes(rhs.layout()), static_cast<std::size_t>(packed.bytes()));
  int64_t first = 0;
  for (const RawMatrix& part : parts) {
    for (int64_t column = 0; column < part.layout.n; ++column) {
      for (int64_t row = 0; row < part.layout.k; ++row) {
        const Weight got = packed.at(row, first + column), wanted = part.at(row, column);
        ASSERT_TRUE(got.scale == wanted.scale && got.steps == wanted.steps && got.offset == wanted.offset)
            << "row " << row << ", column " << first + column;
      }
    }
    first += part.layout.n;
  }
  EXPECT_EQ(rhs.layout(), sized(parts[0].layout, parts[0].layout.k, first));
  EXPECT_TRUE(packed.has_zero_padding());
}

TEST(PackBlocks, KeepsEveryValueOfPartsThatMeetAnywhere) {
  Random random(1);
  for (const BlockLayout& kind : every_layout()) {
    for (const Flush flush : {Flush::start, Flush::end}) {
      const int64_t k = between(random, 1, 3 * block_size(kind));
      std::vector<RawMatrix> matrices;
      GuardedParts guarded;
      int64_t n = 0;
      for (int64_t parts = between(random, 1, 3); parts > 0; --parts) {
        matrices.push_back(random_raw(sized(kind, k, between(random, parts == 1 ? 1 : 0, 21)), random));
        guarded.add(matrices.back(), flush);
        n += matrices.back().layout.n;
      }
      SCOPED_TRACE(describe(sized(kind, k, n)));
      const Guarded<std::uint8_t> memory(*packed_block_bytes(sized(kind, k, n)), flush);
      std::ranges::fill(memory, 0xa5);
      const auto in_place = pack_blocks<EVERY_BLOCK_FORMAT>(guarded.parts, memory.data(), memory.size());
      ASSERT_OK(in_place.status());
      EXPECT_EQ(in_place->data(), memory.data());
      expect_holds(*in_place, matrices);

      const auto owned = pack_blocks<EVERY_BLOCK_FORMAT>(guarded.parts);
      ASSERT_OK(owned.status());
      EXPECT_EQ(bytes_of(*owned), bytes_of(*in_place));
    }
  }
}

TEST(PackBlocks, TakesTheLargestBlock) {
  Random random(2);
  const RawMatrix matrix = random_raw({nbits4, 65536 + 3, 1, 65536, ElementType::f16, true}, random);
  const auto rhs = pack_blocks<nbits4>(matrix.raw());
  ASSERT_OK(rhs.status());
  expect_holds(*rhs, {matrix});
}

TEST(PackBlocks, ThreadsAndBandsGiveTheSameBytes) {
  Random random(3);
  const RawMatrix wide = random_raw({q8_0, 2048, 150}, random), narrow = random_raw({q8_0, 2048, 7}, random);
  const std::array parts = {narrow.raw(), wide.raw(), narrow.raw()};
  const auto serial = pack_blocks<q8_0>(parts, {.threads = 1});
  ASSERT_OK(serial.status());

  int64_t tasks = 0;
  const ParallelFor backwards = [](void* pool, int64_t count, Task task, void* closure) {
    *static_cast<int64_t*>(pool) = count;
    while (count-- > 0) task(closure, count);
  };
  EXPECT_EQ(bytes_of(*pack_blocks<q8_0>(parts, {3, backwards, &tasks})), bytes_of(*serial));
  EXPECT_EQ(tasks, 3);
  EXPECT_EQ(bytes_of(*pack_blocks<q8_0>(parts, {.threads = 2})), bytes_of(*serial));

  std::vector<std::uint8_t> bands;
  for (int64_t first = 0; first < 11; first += 4) {
    const Guarded<std::uint8_t> band(
        *packed_block_bytes({q8_0, 2048, 16 * std::min<int64_t>(4, 11 - first)}));
    const detail::BlockMemory memory = {band.data(), band.size(), first, 4};
    ASSERT_OK(detail::pack_blocks(detail::block_packer_among<>(q8_0), parts, &memory, {}).status());
    bands.insert(bands.end(), band.begin(), band.end());
  }
  EXPECT_EQ(bands, bytes_of(*serial));
}

TEST(PackBlocks, AddsAtMostFivePercentToTheBytes) {
  Random random(4);
  for (const BlockLayout& kind : every_layout()) {
    const RawMatrix matrix = random_raw(sized(kind, 1024, 16), random);
    const std::size_t raw = matrix.data.size() + matrix.scales.size() + matrix.zero_points.size();
    EXPECT_LE(*packed_block_bytes(matrix.layout) * 100, raw * 105) << describe(matrix.layout);
  }
}

TEST(PackBlocks, TakesEmptyMatrices) {
  for (const BlockLayout& layout : {BlockLayout{q4_0, 0, int64_t{1} << 27}, BlockLayout{q4_0, 64, 0}}) {
    const RawBlocks raw = {layout};
    EXPECT_EQ(pack_blocks<q4_0>(raw)->layout(), layout);
    EXPECT_EQ(pack_blocks<q4_0>(std::array{raw}, nullptr, 0)->layout(), layout);
  }
}

TEST(PackBlocks, RefusesByNameAndWritesNothing) {
  Random random(5);
  const RawMatrix matrix = random_raw({q4_0, 64, 3}, random);
  const RawMatrix with_zeros = random_raw({nbits4, 40, 3, 16, ElementType::f32, true}, random);
  const RawBlocks good = matrix.raw(), nbits = with_zeros.raw();
  const Guarded<std::uint8_t> memory(2000);
  const auto refused = [&](const std::vector<RawBlocks>& parts, const std::string& message,
                           StatusCode code = StatusCode::invalid_argument) {
    expect_refusal(pack_blocks<q4_0, nbits4>(parts, memory.data(), memory.size()), code,
                   "pack_blocks: " + message);
  };
  const auto with = [](RawBlocks raw, auto RawBlocks::* field, const auto& value) {
    raw.*field = value;
    return raw;
  };
  refused({}, "the list of parts is empty or null");
  refused({with(good, &RawBlocks::bytes, 107U)},
          "`data` of part 0 has 107 bytes, but its 64x3 q4_0 layout takes 108");
  refused({good, with(good, &RawBlocks::scale_bytes, 2U)},
          "`scales` of part 1 has 2 bytes, but its 64x3 q4_0 layout takes 0");
  refused({with(nbits, &RawBlocks::zero_point_bytes, 5U)},
          "`zero_points` of part 0 has 5 bytes, but its 40x3 nbits4 layout takes 6");
  refused({with(nbits, &RawBlocks::scales, nullptr)}, "`scales` of part 0 is 36 but its data is null");
  refused({good, nbits}, "part 1 is nbits4 with a k of 40, but part 0 is q4_0 with a k of 64");
  refused({nbits, {{nbits4, 40, 0, 16, ElementType::f32}}},
          "part 1 differs from part 0 in its block, its scales' type or its zero points");
  refused({{{q4_0, 48, 3}}}, "the matrix is 48x3 q4_0, but its k must be a multiple of 32");
  refused({good, {{q4_0, 64, -3}}}, "the matrix is 64x-3 q4_0, but an extent is negative");
  refused({{{q4_0, 64, INT64_MAX}}},
          "the matrix is 64x9223372036854775807 q4_0, but that is too large for any memory");
  refused({{{static_cast<BlockFormat>(99)}}}, "99 is not a block format");
  refused({{{q8_0}}}, "the matrix is q8_0, which is not among the formats that the app named for packing",
          StatusCode::unsupported);
  refused({{{q4_0, 64, 49}}}, "the layout needs 2304 bytes but there are 2000");
  refused({with(good, &RawBlocks::data, memory.data() + 575)}, "the packed memory overlaps `data` of part 0",
          StatusCode::overlap);
  expect_refusal(pack_blocks<q4_0>(std::array{good}, memory.data() + 1, 1000), StatusCode::invalid_argument,
                 "pack_blocks: the packed data is null or not aligned to 4 bytes");
  expect_refusal(pack_blocks<q4_0>(good, {.threads = -1}), StatusCode::invalid_argument,
                 "pack_blocks: threads is -1 but must not be negative");
  EXPECT_THAT(std::span(memory.data(), memory.size()), Each(0));
}

}  // namespace
}  // namespace tilewright::test
