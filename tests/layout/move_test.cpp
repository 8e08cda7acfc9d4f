// The engine under every layout operation: each kernel of each table, and random nests of strides.
#include "layout/move.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "contract/move_table.h"
#include "layout/walk.h"
#include "support/each_isa.h"
#include "support/guarded.h"

namespace tilewright::detail {
namespace {

using test::Flush;
using test::Guarded;
using Dims = std::vector<Dim>;

TILEWRIGHT_SUITE_FOR_EACH_ISA(Move);

std::vector<Mover> movers() {
  std::vector<Mover> found;
  for (const MoveTable* table :
       {&tilewright_move_1, &tilewright_move_2, &tilewright_move_4, &tilewright_move_8}) {
    found.push_back(*select_mover(*table, usable_isas()));
  }
  return found;
}

/// The elements between one side's lowest and highest address, and the index of its origin among them.
struct Span {
  Span(const Dims& dims, int64_t Dim::* stride) {
    for (const Dim& dim : dims) {
      size += (dim.extent - 1) * std::abs(dim.*stride);
      origin += (dim.extent - 1) * std::max<int64_t>(-(dim.*stride), 0);
    }
  }
  int64_t size = 1;
  int64_t origin = 0;
};

template <class Visit>
void for_each_element(const Dims& dims, std::size_t d, int64_t from, int64_t to, const Visit& visit) {
  if (d == dims.size()) return visit(from, to);
  for (int64_t i = 0; i < dims[d].extent; ++i) {
    for_each_element(dims, d + 1, from + i * dims[d].from, to + i * dims[d].to, visit);
  }
}

/// Copies or fills between guard pages, and compares every byte of the output, gaps included.
testing::AssertionResult moves_exactly(const Mover& mover, const Dims& dims, bool filling, Flush flush) {
  constexpr std::uint64_t kBits = 0x8877665544332211;
  const int bytes = mover.element_bytes;
  const Span read(dims, &Dim::from), written(dims, &Dim::to);
  const Guarded<std::uint8_t> from(read.size * bytes, flush), to(written.size * bytes, flush);
  std::uint32_t state = 1;
  for (std::uint8_t& byte : from) byte = (state = state * 1664525 + 1013904223) >> 24;
  std::vector<std::uint8_t> expected(to.size());
  for_each_element(dims, 0, read.origin, written.origin, [&](int64_t source, int64_t target) {
    std::memcpy(&expected[target * bytes], filling ? static_cast<const void*>(&kBits) : &from[source * bytes],
                bytes);
  });

  Dims scratch = dims;
  const int rank = static_cast<int>(dims.size());
  if (filling) {
    fill(mover, kBits, &to[written.origin * bytes], scratch.data(), rank);
  } else {
    copy(mover, &from[read.origin * bytes], &to[written.origin * bytes], scratch.data(), rank);
  }
  if (std::ranges::equal(to, expected)) return testing::AssertionSuccess();
  auto failure = testing::AssertionFailure()
                 << (filling ? "fill" : "copy") << " of " << bytes << "-byte elements:";
  for (const Dim& dim : dims) failure << " {" << dim.extent << ", " << dim.from << ", " << dim.to << "}";
  return failure;
}

Flush flush_for(int64_t number) { return number % 2 == 0 ? Flush::start : Flush::end; }

TEST_P(Move, CopiesAndFillsRunsOfEveryLength) {
  for (const Mover& mover : movers()) {
    for (int64_t run = 1; run <= 2 * mover.copies.front().run + 1; ++run) {
      for (const bool filling : {false, true}) {
        ASSERT_TRUE(
            moves_exactly(mover, {{3, run + 1, run + 2}, {run, 1, 1}}, filling, flush_for(run + filling)));
      }
    }
  }
}

TEST_P(Move, EveryTransposeKernelTakesEveryExtent) {
  for (const Mover& stock : movers()) {
    for (const TransposeKernel& kernel : stock.transposes) {
      Mover mover = stock;
      mover.transposes = {&kernel, 1};
      const TransposeTile& tile = kernel.tile;
      const int64_t cell = 1 << tile.cell, tile_rows = 1 << tile.rows, tile_columns = 1 << tile.columns;
      for (int64_t extent = 1; extent <= 65; ++extent) {
        const int64_t rows = tile.adjacent_columns > 0 ? tile_rows : tile_rows + extent - 1;
        const int64_t columns = tile.adjacent_rows > 0 ? tile_columns : tile_columns + extent * 7 % 65;
        const int64_t from_row = columns * cell + (tile.adjacent_rows > 0 ? 0 : 1);
        const int64_t to_row = rows * cell + (tile.adjacent_columns > 0 ? 0 : 3);
        ASSERT_TRUE(moves_exactly(mover, {{rows, from_row, cell}, {columns, cell, to_row}, {cell, 1, 1}},
                                  false, flush_for(extent)));
      }
    }
  }
}

TEST_P(Move, EveryTransposeKernelTakesAStrideForEachBitOfItsTile) {
  for (const Mover& stock : movers()) {
    for (const TransposeKernel& kernel : stock.transposes) {
      Mover mover = stock;
      mover.transposes = {&kernel, 1};
      const RunKernel never = {1, [](const void*) { return 0; }};
      mover.copies = {&never, 1};
      const TransposeTile& tile = kernel.tile;
      const int64_t cell = 1 << tile.cell;
      Dims dims = {{cell, 1, 1}};
      for (int64_t bit = 0, from = cell << tile.columns; bit < tile.rows; ++bit, from *= 2) {
        if (bit >= tile.adjacent_rows) from += 1;
        dims.push_back({2, from, cell << bit});
      }
      for (int64_t bit = 0, to = cell << tile.rows; bit < tile.columns; ++bit, to *= 2) {
        if (bit >= tile.adjacent_columns) to += 3;
        dims.push_back({2, cell << bit, to});
      }
      ASSERT_TRUE(moves_exactly(mover, dims, false, Flush::end));
    }
  }
}

TEST_P(Move, EveryOddKernelTakesEveryExtent) {
  using Dense = OddTile::Dense;
  for (const Mover& stock : movers()) {
    for (const OddKernel& kernel : stock.odd_tiles) {
      Mover mover = stock;
      mover.odd_tiles = {&kernel, 1};
      mover.transposes = {};
      const RunKernel never = {1, [](const void*) { return 0; }};
      mover.copies = {&never, 1};
      const auto [cell, tile_rows, tile_columns, dense] = kernel.tile;
      for (int64_t extra = 0; extra <= 65; ++extra) {
        const int64_t rows = tile_rows + (dense == Dense::to ? 0 : extra);
        const int64_t columns = tile_columns + (dense == Dense::from ? 0 : extra * 7 % 65);
        const int64_t from_row = columns * cell + (dense == Dense::from ? 0 : extra % 2);
        const int64_t to_row = rows * cell + (dense == Dense::to ? 0 : extra % 3);
        const Dims dims = {{1 + extra % 2, rows * from_row, columns * to_row},
                           {rows, from_row, cell},
                           {columns, cell, to_row},
                           {cell, 1, 1}};
        for (const Flush flush : {Flush::start, Flush::end})
          ASSERT_TRUE(moves_exactly(mover, dims, false, flush));
      }
    }
  }
}

/// Interleaves `rows` rows of cells into one stretch that starts `offset` bytes into a line. Returns whether
/// `mover`, whose kernels stream, took that on.
bool streams_exactly(const Mover& mover, int64_t cell, int64_t rows, int64_t columns, int offset) {
  const int64_t bytes = cell * mover.element_bytes;
  const Guarded<std::uint8_t> from(rows * columns * bytes, Flush::end),
      to(offset + from.size(), Flush::start);
  std::mt19937 random(1);
  for (std::uint8_t& byte : from) byte = static_cast<std::uint8_t>(random());
  Dim dims[] = {{cell, 1, 1}, {rows, columns * cell, cell}, {columns, cell, rows * cell}};
  WalkRule rule = movers().front().walks.back();
  rule.streams = true;
  Walk walk(mover, from.data(), &to[offset], dims, 3, &rule);
  if (!walk.may_stream()) return false;
  walk.run_all();
  std::vector<std::uint8_t> expected(to.size());
  for (int64_t i = 0; i < rows * columns; ++i)
    std::memcpy(&expected[offset + i * bytes], &from[(i % rows * columns + i / rows) * bytes], bytes);
  EXPECT_TRUE(std::ranges::equal(to, expected))
      << rows << "x" << columns << " cells of " << bytes << " bytes";
  return true;
}

/// A store of theirs that is not aligned is a fault.
TEST_P(Move, EveryKernelThatStreamsTakesOnlyAnAlignedResult) {
  const auto check = [](const Mover& mover, int64_t cell, int64_t rows) {
    for (int offset = 0; offset < kCacheLine; offset += 8)
      EXPECT_EQ(streams_exactly(mover, cell, rows, 1024, offset), offset % 16 == 0) << cell << ", " << rows;
    for (int64_t columns = 1025; columns < 1033; ++columns) {
      EXPECT_EQ(streams_exactly(mover, cell, rows, columns, 16),
                columns * rows * cell * mover.element_bytes % 16 == 0);
    }
  };
  for (const Mover& stock : movers()) {
    if (stock.streamed == nullptr) GTEST_SKIP() << "this instruction set has no such kernels";
    const Mover& all = *stock.streamed;
    Mover one = {all.isa, all.element_bytes, all.copies.last(1), {}, {}, {}};
    for (const TransposeKernel& kernel : all.transposes) {
      one.transposes = {&kernel, 1};
      check(one, 1 << kernel.tile.cell, 1 << kernel.tile.rows);
    }
    one.transposes = {};
    for (const OddKernel& kernel : all.odd_tiles) {
      one.odd_tiles = {&kernel, 1};
      check(one, kernel.tile.cell, kernel.tile.rows);
    }
    one = {all.isa, all.element_bytes, all.copies, {}, {}, {}};
    for (const RunKernel& kernel : all.copies.first(all.copies.size() - 1)) check(one, kernel.run, 5);
  }
}

/// Strides that nest in a random order, with gaps and reversals here and there.
void draw_strides(std::mt19937& random, Dims& dims, int64_t Dim::* stride) {
  std::vector<int> order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin() + (order.size() > 1 ? random() % 2 : 0), order.end(), random);
  int64_t step = random() % 8 == 0 ? 2 : 1;
  for (const int d : order) {
    dims[d].*stride = random() % 8 == 0 ? -step : step;
    step = step * dims[d].extent + (random() % 4 == 0 ? 1 : 0);
  }
}

TEST_P(Move, AnyWalkRuleGivesTheSameElements) {
  std::mt19937 random(1);
  const auto draw = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
  for (Mover mover : movers()) {
    for (int trial = 0; trial < 300; ++trial) {
      Dims dims(random() % 7);
      int64_t room = 8192;
      for (Dim& dim : dims) {
        dim.extent = std::min(random() % 2 == 0 ? draw(70) : int64_t{1} << random() % 6, room);
        room /= dim.extent;
      }
      draw_strides(random, dims, &Dim::from);
      draw_strides(random, dims, &Dim::to);
      if (!dims.empty() && trial % 16 == 0) dims[random() % dims.size()].from = 0;
      WalkRule rule = mover.walks.back();
      rule.read_bytes = draw(600);
      rule.write_bytes = draw(600);
      rule.block_bytes = draw(3000);
      rule.tile_order = static_cast<Side>(random() % 2);
      rule.block_order = static_cast<Side>(random() % 2);
      rule.ways = draw(32);
      rule.tile_bytes = 8 << random() % 10;
      rule.mirrors = random() % 2 == 0;
      Mover varied = mover;
      varied.walks = {&rule, 1};
      ASSERT_TRUE(moves_exactly(varied, dims, trial % 5 == 0, flush_for(trial)));
    }
  }
}

TEST_P(Move, TouchesNothingWhenAnExtentIsZero) {
  std::uint32_t untouched = 7;
  const Mover& mover = *select_mover(tilewright_move_4, usable_isas());
  Dim dims[] = {{3, 1, 1}, {0, 3, 3}};
  copy(mover, nullptr, &untouched, dims, 2);
  fill(mover, 9, &untouched, dims, 2);
  EXPECT_EQ(untouched, 7U);
}

}  // namespace
}  // namespace tilewright::detail
