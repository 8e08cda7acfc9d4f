// Each pass rewrites what it is meant to, and throws if that is not there. The tests read the kernel as
// `tilewright explain --emit stmt` prints it. Those of the whole library check that the results are right.
#include "halide/passes.h"

#include <gmock/gmock.h>

#include <sstream>

#include "halide/barriers.h"
#include "halide/module.h"
#include "halide/stream_backend.h"
#include "kernels/matmul_kernels.h"
#include "kernels/move_kernels.h"
#include "scheduling/move_shuffles.h"
#include "scheduling/tile_passes.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;
using Halide::Expr;
using testing::HasSubstr;
using testing::Not;

Machine neon() { return find_machine("arm-64-linux", "neon"); }

std::string text_of(const LoweredKernel& kernel) {
  std::ostringstream text;
  text << make_module("test", neon(), {kernel});
  return text.str();
}

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

/// The error names the pass and the kernel, and the kernel is left as it was.
void expect_no_match(const LoweredKernel& kernel, const std::string& pass, const std::function<void()>& run) {
  const std::string before = text_of(kernel);
  EXPECT_THAT(run, testing::ThrowsMessage<std::runtime_error>(
                       testing::AllOf(testing::StartsWith("pass " + pass + " found no "),
                                      testing::EndsWith(" in kernel " + kernel.symbol()))));
  EXPECT_EQ(text_of(kernel), before);
}

/// A tile kernel before its passes. With no `steps`, it is told their number when it is called.
struct Tile {
  explicit Tile(const TileShape& chosen, std::optional<int> steps = {}, ElementType type = ElementType::f32)
      : shape(chosen),
        sum(size_of(type) < 4 ? ElementType::i32 : type),
        factors(tile_factors(builder, {type, type, sum}, shape, {1, lhs_step, lhs_row, 64, 256}, 0, 8)),
        matmul(
            halide_type(sum), factors.lhs, factors.rhs,
            [&](const Expr&, const Expr&) { return Halide::cast(halide_type(sum), 0); }, shape.tile_k,
            steps ? Expr(*steps) : builder.integer("steps", 40)),
        inputs{factors.lhs_buffer, factors.rhs_buffer, lhs_step, lhs_row, steps},
        kernel(lower()) {}

  LoweredKernel lower() {
    builder.output(matmul.out, 16, {{1, shape.columns - (shape.masked ? 1 : 0)}, {64, shape.rows}});
    schedule_tile(matmul, shape);
    return builder.lower("tile", neon());
  }

  std::string text() const { return text_of(kernel); }

  TileShape shape;
  ElementType sum;
  KernelBuilder builder;
  Expr address = builder.scalar("address", Halide::UInt(64), 24);
  Expr lhs_step = builder.integer("lhs_step", 32);
  Expr lhs_row = builder.integer("lhs_row", 36);
  TileFactors factors;
  MatmulAlgorithm matmul;
  TileInputs inputs;
  LoweredKernel kernel;
};

constexpr TileShape kPlain = {.rows = 3, .columns = 8, .lanes = 4};
constexpr TileShape kMasked = {.rows = 3, .columns = 8, .lanes = 4, .masked = true};
constexpr TileShape kUnrolled = {.rows = 3, .columns = 8, .lanes = 4, .unroll = 4};
constexpr TileShape kAlongK = {.kind = KernelKind::along_k, .tile_k = 8, .lanes = 4};

TEST(Passes, DropBufferStructs) {
  Tile tile(kPlain);
  EXPECT_THAT(tile.text(), HasSubstr("let lhs = " + address_variable("lhs")));
  EXPECT_THAT(tile.text(), Not(HasSubstr("_halide_buffer_")));
  expect_no_match(tile.kernel, "drop_buffer_structs", [&] { drop_buffer_structs(tile.kernel); });
}

TEST(Passes, AKernelThatNeedsHalidesRuntimeIsRefused) {
  const auto lower = [](const Expr& extent, int stored) {
    KernelBuilder builder;
    const Halide::Var x;
    Halide::Func inner("inner");
    Halide::Func outer;
    inner(x) = x * x;
    outer(x) = inner(x % stored);
    inner.compute_root();
    builder.output(outer, 0, {{1, extent}});
    builder.lower("needy", neon());
  };
  const auto throws = [](const char* part) {
    return testing::ThrowsMessage<std::runtime_error>(HasSubstr(part));
  };
  EXPECT_NO_THROW(lower(8192, 4096));
  EXPECT_THAT([&] { lower(8192, 4097); }, throws("of kernel needy must have a constant size"));
  EXPECT_THAT([&] { lower({}, 4); },
              throws("pass drop_buffer_structs found a call to _halide_buffer_get_extent"));
}

TEST(Passes, UnmaskRegisters) {
  Tile tile(kMasked);
  const int masks = count(tile.text(), "] if ");
  unmask_registers(tile.kernel);
  // Each row has one masked vector of sums, and one of the rhs, which is in memory.
  EXPECT_EQ(count(tile.text(), "] if "), masks - kMasked.rows);
  EXPECT_THAT(tile.text(), testing::ContainsRegex(R"(rhs\[[^]]*\] if )"));
  expect_no_match(tile.kernel, "unmask_registers", [&] { unmask_registers(tile.kernel); });
  EXPECT_NO_THROW(unmask_registers(tile.kernel, Match::optional));
}

TEST(Passes, UnmaskBroadcasts) {
  Tile tile(kMasked);
  EXPECT_THAT(tile.text(), HasSubstr("if_then_else"));
  unmask_broadcasts(tile.kernel);
  EXPECT_THAT(tile.text(), Not(HasSubstr("if_then_else")));
  expect_no_match(tile.kernel, "unmask_broadcasts", [&] { unmask_broadcasts(tile.kernel); });
}

TEST(Passes, StoreInPieces) {
  Tile tile(kMasked);
  const auto run = [&] { store_in_pieces(tile.kernel, tile.matmul.out, tile.lhs_row); };
  EXPECT_EQ(count(tile.text(), "predicate ("), kMasked.rows);
  run();
  EXPECT_EQ(count(tile.text(), "predicate ("), 0);
  // Each row is stored once, and read in pieces of 4, 2 and 1.
  EXPECT_EQ(count(tile.text(), "tails["), 1 + kMasked.rows * 4);
  expect_no_match(tile.kernel, "store_in_pieces", run);
}

TEST(Passes, StreamStores) {
  const auto copy = [](int run) { return MoveKernel{"copy", neon(), 4}.copy(run); };
  LoweredKernel wide = copy(16);
  stream_stores(wide, 16);
  EXPECT_EQ(count(text_of(wide), kStreamingStore), 4);
  expect_no_match(wide, "stream_stores", [&] { stream_stores(wide, 16); });

  LoweredKernel narrow = copy(2);
  EXPECT_THAT([&] { stream_stores(narrow, 16); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("a store that is not of whole pieces")));
}

TEST(Passes, AddLanesInHalves) {
  Tile floats(kAlongK);
  EXPECT_THAT(floats.text(), HasSubstr("vector_reduce_add"));
  add_lanes_in_halves(floats.kernel);
  EXPECT_THAT(floats.text(), Not(HasSubstr("vector_reduce_add")));
  EXPECT_THAT(floats.text(), HasSubstr("(float32x4)strict_add"));

  Tile integers(kAlongK, {}, ElementType::i32);
  expect_no_match(integers.kernel, "add_lanes_in_halves", [&] { add_lanes_in_halves(integers.kernel); });
}

TEST(Passes, AddLanesInHalvesLeavesADotProductAlone) {
  Tile tile({.kind = KernelKind::along_k, .columns = 4, .tile_k = 8, .lanes = 4, .dot_group = 2});
  add_lanes_in_halves(tile.kernel);
  EXPECT_EQ(count(tile.text(), "vector_reduce_add"), 4);
}

TEST(Passes, MultiplyInSquares) {
  constexpr TileShape kDeep = {.kind = KernelKind::dot, .rows = 3, .columns = 8, .tile_k = 8, .lanes = 4};
  const auto multiply = [&](Tile& tile) {
    multiply_in_squares(tile.kernel, tile.matmul.sums, kDeep.rows, kDeep.columns);
  };
  Tile bytes(kDeep, {}, ElementType::i8);
  multiply(bytes);
  EXPECT_THAT(bytes.text(), Not(HasSubstr("vector_reduce_add")));
  EXPECT_EQ(count(bytes.text(), "square_product"), 8) << "four for the two rows, and four for the third";

  Tile words(kDeep, {}, ElementType::i16);
  expect_no_match(words.kernel, "multiply_in_squares", [&] { multiply(words); });
}

TEST(Passes, AddMaskedTurn) {
  const auto add = [](Tile& tile) {
    add_masked_turn(tile.kernel, kStepLoop, {{tile.inputs.lhs, tile.inputs.rhs}, tile.lhs_row});
  };
  Tile tile(kAlongK);
  add(tile);
  EXPECT_EQ(count(tile.text(), "] if "), 2);

  Tile one_step(kAlongK, 1);
  expect_no_match(one_step.kernel, "add_masked_turn", [&] { add(one_step); });
}

TEST(Passes, ReadTransposed) {
  constexpr TileShape kColumn = {.rows = 4, .lanes = 4, .is_column = true};
  const auto run = [&](Tile& tile) {
    run_tile_passes(tile.kernel, tile.matmul, kColumn, neon(), tile.inputs);
  };
  Tile tile(kColumn);
  run(tile);
  // A stretch of each row, and the gather of the steps that are left over.
  EXPECT_EQ(count(tile.text(), "lhs[ramp("), 4 + 1);

  Tile one_step(kColumn, 1);
  expect_no_match(one_step.kernel, "read_transposed", [&] { run(one_step); });
}

TEST(Passes, AddBursts) {
  const auto add = [](Tile& tile) {
    add_bursts(tile.kernel, kStepLoop,
               {{tile.inputs.lhs_step, tile.inputs.lhs_row}, 3, Halide::cast<bool>(1)});
  };
  constexpr TileShape kOneVector = {.columns = 4, .lanes = 4};
  Tile tile(kOneVector);
  const int loads = count(tile.text(), "rhs[ramp(");
  ASSERT_GT(loads, 0);
  add(tile);
  EXPECT_EQ(count(tile.text(), "rhs[ramp("), loads * (2 * 3 + 1));

  Tile one_step(kOneVector, 1);
  expect_no_match(one_step.kernel, "add_bursts", [&] { add(one_step); });
}

TEST(Passes, InsertPrefetch) {
  const auto insert = [](Tile& tile, const std::string& loop) {
    insert_prefetch(tile.kernel, loop,
                    {.address = tile.address, .stride = 64, .steps = 2, .lines = 3, .cache = 2});
  };
  Tile tile(kPlain);
  expect_no_match(tile.kernel, "insert_prefetch", [&] { insert(tile, "tep"); });
  insert(tile, kStepLoop);
  EXPECT_EQ(count(tile.text(), "llvm.prefetch"), 2 * 3);

  Tile one_step(kPlain, 1);
  expect_no_match(one_step.kernel, "insert_prefetch", [&] { insert(one_step, kStepLoop); });
}

TEST(Passes, InsertCopy) {
  const auto insert = [](Tile& tile) {
    insert_copy(tile.kernel, kStepLoop,
                {.from = tile.inputs.rhs,
                 .from_stride = 64,
                 .to = tile.address,
                 .to_stride = 8,
                 .columns = 8,
                 .lanes = 4});
  };
  Tile tile(kPlain);
  insert(tile);
  EXPECT_EQ(count(tile.text(), "copy[ramp("), 2);

  Tile one_step(kPlain, 1);
  expect_no_match(one_step.kernel, "insert_copy", [&] { insert(one_step); });
}

TEST(Passes, ReadByLanes) {
  Tile tile(kUnrolled);
  const AdjacentRuns steps = {tile.lhs_step, 1, kUnrolled.unroll, tile.lhs_row};
  const AdjacentRuns rows = {tile.lhs_row, 1, kUnrolled.rows, tile.lhs_step};
  const AdjacentRuns never = {tile.lhs_row, 1, 0, tile.lhs_step};
  expect_no_match(tile.kernel, "read_by_lanes",
                  [&] { read_by_lanes(tile.kernel, kStepLoop, tile.inputs.lhs, {steps, never}); });
  EXPECT_THAT(tile.text(), Not(HasSubstr("lhs[ramp(")));
  read_by_lanes(tile.kernel, kStepLoop, tile.inputs.lhs, {steps, rows});
  EXPECT_THAT(tile.text(), testing::ContainsRegex(R"(lhs_step == 1.*lhs\[ramp\([^]]*, 1, 4\)\])"
                                                  R"(.*lhs_row == 1.*lhs\[ramp\([^]]*, 1, 3\)\])"));
}

// The scheduler lets the pass find nothing below two whole turns. This shows that the limit is no higher than
// it has to be, and no lower.
TEST(Passes, ReadByLanesNeedsTwoWholeTurns) {
  for (const int steps : {1, 3, 4, 5, 7, 8, 9}) {
    SCOPED_TRACE(steps);
    Tile tile(kUnrolled, steps);
    if (steps < 8) {
      expect_no_match(tile.kernel, "read_by_lanes", [&] {
        read_by_lanes(tile.kernel, kStepLoop, tile.inputs.lhs, {{tile.lhs_step, 1, 4, tile.lhs_row}});
      });
    }
    run_tile_passes(tile.kernel, tile.matmul, tile.shape, neon(), tile.inputs);
    EXPECT_EQ(count(tile.text(), "lhs[ramp(") > 0, steps >= 8);
  }
}

TEST(Passes, TheSchedulerAsksOnlyForWhatIsThere) {
  const TileShape shapes[] = {
      {.unroll = 16},
      {.rows = 3, .columns = 7, .lanes = 4, .unroll = 3},
      {.columns = 2, .lanes = 2, .masked = true, .unroll = 2},
      {.columns = 8, .tile_k = 5, .lanes = 4, .masked = true},
      {.kind = KernelKind::interleaved, .columns = 4, .tile_k = 2, .lanes = 4, .masked = true},
      {.kind = KernelKind::along_k, .tile_k = 2},
      {.kind = KernelKind::along_k, .tile_k = 3, .unroll = 2}};
  for (const TileShape& shape : shapes) {
    for (const ElementType type : {ElementType::f32, ElementType::i32}) {
      for (const std::optional<int> steps : {std::optional<int>(), std::optional(1)}) {
        Tile tile(shape, steps, type);
        EXPECT_NO_THROW(run_tile_passes(tile.kernel, tile.matmul, shape, neon(), tile.inputs))
            << "shape " << &shape - shapes << " of " << name_of(type);
      }
    }
  }
}

TEST(Passes, OnlyAnEpilogueMayDoWithoutTheSums) {
  Tile tile(kMasked);
  EXPECT_TRUE(tile.kernel.computes(tile.matmul.sums));

  KernelBuilder builder;
  Halide::Func nothing;
  nothing(tile.matmul.n) = 0;
  builder.output(nothing, 0, {{1, 8}});
  LoweredKernel kernel = builder.lower("nothing", neon());
  EXPECT_FALSE(kernel.computes(tile.matmul.sums));
  const auto run = [&] { run_tile_passes(kernel, tile.matmul, kMasked, neon(), tile.inputs); };
  expect_no_match(kernel, "unmask_registers", run);
  tile.inputs.has_epilogue = true;
  EXPECT_NO_THROW(run());
}

/// Moves a 2x2 tile to its transpose, and adds `addend` to each element.
LoweredKernel transposer(bool is_marked, int addend = 0) {
  KernelBuilder builder;
  const Halide::Var cell, row, column;
  Halide::Func to;
  to(cell, row, column) =
      builder.input("from", Halide::Int(32), 0, {{1}, {64}, {1}})(cell, row, column) + addend;
  builder.output(to, 8, {{1, 1}, {1, 2}, {64, 2}});
  if (is_marked) mark_tile(to, {cell, row, column});
  return builder.lower("transposer", neon());
}

TEST(Passes, ShuffleTile) {
  const auto shuffle = [](LoweredKernel& kernel) { transpose_in_registers(kernel, {0, 1, 1, 0, 0}, 4, 16); };
  LoweredKernel marked = transposer(true);
  EXPECT_THAT(text_of(marked), HasSubstr("for ("));
  shuffle(marked);
  EXPECT_THAT(text_of(marked), Not(HasSubstr("for (")));
  EXPECT_EQ(count(text_of(marked), "from[ramp("), 2);

  LoweredKernel unmarked = transposer(false);
  expect_no_match(unmarked, "shuffle_tile", [&] { shuffle(unmarked); });

  LoweredKernel adder = transposer(true, 1);
  EXPECT_THAT([&] { shuffle(adder); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("not a plain copy")));
}

TEST(Barriers, GoOnlyWhereAValueMightBeChanged) {
  const Expr zero = variable(Halide::UInt(64), "zero");
  const auto has_barrier = [&](const Expr& x) {
    std::ostringstream text;
    text << with_barriers(x, zero);
    return count(text.str(), "zero") > 0;
  };
  const Expr real = variable(Halide::Float(32), "real");
  const Expr word = variable(Halide::UInt(32), "word");
  EXPECT_FALSE(has_barrier(plus(real, times(real, real))));
  EXPECT_FALSE(has_barrier(word * word));
  for (const Expr& x : {Halide::cast<int>(real), over(real, real), call_libm("sin", {real}), word & word,
                        Halide::reinterpret<int>(word)}) {
    EXPECT_TRUE(has_barrier(x)) << x;
  }
}

TEST(ConvertHalves, LeavesArmNoConversionToMakeFromIntegers) {
  const std::function<Expr(Expr, Expr)> operations[] = {std::plus(), std::minus(), std::multiplies(),
                                                        std::divides()};
  for (const auto& operation : operations) {
    KernelBuilder builder;
    const Halide::Var x;
    const auto widened = [&](const char* name, int offset) {
      return Halide::cast<float>(builder.input(name, Halide::Float(16), offset, {{1}})(x));
    };
    Halide::Func result;
    result(x) = Halide::cast(Halide::Float(16), operation(widened("a", 0), widened("b", 8)) + 1);
    builder.output(result, 16, {{1, 4}});
    result.vectorize(x);
    const std::string assembly =
        compile_module(make_module("test", neon(), {builder.lower("halves", neon())}),
                       {Halide::OutputFileType::assembly})
            .begin()
            ->second;
    EXPECT_EQ(count(assembly, "fcvtl"), 2) << assembly;
    EXPECT_EQ(count(assembly, "fcvtn"), 1) << assembly;
  }
}

}  // namespace
}  // namespace tilewright::gen
