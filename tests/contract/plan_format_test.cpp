// Ties the layout of the contract to the plan format.
//
// A compiled library holds plans, rules and kernels, and runs with any runtime that has its version and its
// plan format. So what this file records may not change under one format. If a test here fails, either undo
// the change, or raise kPlanFormat and record the new layout. The cross tests run it too, which shows that
// the layout is the same on every target.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "contract/cpu_family.h"
#include "contract/link.h"
#include "contract/map_arguments.h"
#include "contract/matmul_arguments.h"
#include "contract/matmul_rule.h"
#include "tilewright/block_rhs.h"

namespace tilewright::detail {
namespace {

static_assert(kPlanFormat == 6, "record the layout of the new format below");

/// The offset of each member, and then the size of the whole, as in "0 4 of 8".
template <class T, class... Members>
std::string layout_of(Members T::*... members) {
  const T object = {};
  const auto offset = [&](const void* member) {
    return std::to_string(static_cast<const char*>(member) - reinterpret_cast<const char*>(&object)) + " ";
  };
  return (offset(&(object.*members)) + ...) + "of " + std::to_string(sizeof(T));
}

/// Whether they are numbered 0, 1, 2 and so on. More may follow them under the same format.
template <class Enum>
bool count_up(std::initializer_list<Enum> values) {
  int expected = 0;
  return std::ranges::all_of(values, [&](Enum value) { return static_cast<int>(value) == expected++; });
}

TEST(PlanFormat, Plans) {
  EXPECT_EQ(layout_of(&Array<Size>::offset, &Array<Size>::count), "0 4 of 8");
  {
    using T = Instruction;
    EXPECT_EQ(layout_of(&T::kind, &T::op, &T::bits, &T::a, &T::b, &T::c), "0 1 2 4 8 12 of 16");
  }
  {
    using T = PlanCheck;
    EXPECT_EQ(layout_of(&T::kind, &T::condition, &T::place, &T::message, &T::sizes, &T::positions,
                        &T::permutation, &T::has_padding),
              "0 4 8 16 24 32 40 48 of 52");
  }
  EXPECT_EQ(layout_of(&Place::base, &Place::offset), "0 4 of 8");
  {
    using T = PlanView;
    EXPECT_EQ(layout_of(&T::place, &T::element_bytes, &T::shape, &T::strides), "0 8 12 20 of 28");
  }
  {
    using T = MoveStep;
    EXPECT_EQ(layout_of(&T::from, &T::to, &T::has_value, &T::value, &T::low, &T::high, &T::positions,
                        &T::permutation, &T::may_stream, &T::odd_tile, &T::group),
              "0 28 56 60 68 76 84 92 100 104 120 of 124");
  }
  EXPECT_EQ(layout_of(&OddTile::cell, &OddTile::rows, &OddTile::columns, &OddTile::dense), "0 4 8 12 of 16");
  EXPECT_EQ(layout_of(&MapStep::Operand::view, &MapStep::Operand::indexed, &MapStep::Operand::level),
            "0 28 32 of 36");
  {
    using T = MapStep;
    EXPECT_EQ(layout_of(&T::thread_grain, &T::extents, &T::tile, &T::block, &T::operands, &T::scalars,
                        &T::group, &T::runs_full_tiles, &T::depth),
              "0 8 16 24 32 40 48 52 56 of 64");
  }
  {
    using T = LoopStep;
    EXPECT_EQ(layout_of(&T::thread_grain, &T::elements, &T::blocks, &T::blocks_across, &T::block, &T::buffers,
                        &T::buffer_bytes, &T::registers, &T::steps),
              "0 8 12 16 20 24 28 32 40 of 48");
  }
  EXPECT_EQ(layout_of(&MatmulStep::Axis::inner, &MatmulStep::Axis::tile, &MatmulStep::Axis::outer),
            "0 4 8 of 12");
  {
    using T = MatmulStep::Operand;
    EXPECT_EQ(layout_of(&T::place, &T::type, &T::padded, &T::rows, &T::columns, &T::batch_stride),
              "0 8 12 16 28 40 of 44");
  }
  {
    using T = MatmulStep;
    EXPECT_EQ(layout_of(&T::batch, &T::extent, &T::lhs, &T::rhs, &T::start, &T::out, &T::prepacked, &T::rules,
                        &T::groups, &T::serial, &T::finish_operands, &T::finish_scalars, &T::finish_group,
                        &T::blocks),
              "0 4 16 60 104 148 192 196 204 212 224 232 240 244 of 260");
  }
  {
    using T = MatmulStep::Blocks;
    EXPECT_EQ(layout_of(&T::format, &T::block, &T::scale_type, &T::has_zero_points), "0 4 8 12 of 16");
  }
  EXPECT_EQ(layout_of(&KernelStep::group, &KernelStep::operands), "0 4 of 12");
  {
    using T = RequireStep;
    EXPECT_EQ(layout_of(&T::truths, &T::count, &T::place, &T::message), "0 8 12 20 of 28");
  }
  EXPECT_EQ(layout_of(&Step::kind, &Step::offset), "0 4 of 8");
  {
    using T = PlanTensor;
    EXPECT_EQ(layout_of(&T::name, &T::type, &T::element_bytes, &T::bytes, &T::is_truth, &T::shape,
                        &T::may_be_result),
              "0 8 12 16 20 24 32 of 36");
  }
  {
    using T = Phase;
    EXPECT_EQ(
        layout_of(&T::arguments, &T::results, &T::instructions, &T::checks, &T::steps, &T::buffer_bytes),
        "0 8 16 24 32 40 of 44");
  }
  {
    using T = Plan;
    EXPECT_EQ(layout_of(&T::identity, &T::weights_identity, &T::function, &T::constants, &T::prepare, &T::run,
                        &T::prepared_bytes, &T::is_one_step, &T::is_static),
              "0 8 16 24 32 76 120 124 132 of 136");
  }
}

TEST(PlanFormat, MatmulRules) {
  EXPECT_EQ(layout_of(&TileOrder::column_major_tiles, &TileOrder::column_major_inside), "0 1 of 2");
  EXPECT_EQ(layout_of(&OperandRule::pack, &OperandRule::order), "0 1 of 3");
  EXPECT_EQ(layout_of(&MatmulRule::Range::least, &MatmulRule::Range::most), "0 8 of 16");
  {
    using T = MatmulRule;
    EXPECT_EQ(
        layout_of(&T::when, &T::tile, &T::block, &T::thread_grain, &T::sums_bytes, &T::thread_pieces,
                  &T::thread_overhead, &T::prefetch_ahead, &T::kernel_lhs, &T::sum, &T::first_kernel,
                  &T::rows, &T::columns, &T::least_columns, &T::row_sizes, &T::column_sizes, &T::when_lhs,
                  &T::when_rhs, &T::lhs, &T::rhs, &T::out, &T::kind, &T::block_order, &T::inner_tiles,
                  &T::prefetch_lines, &T::prefetch_sums, &T::fuses_copy, &T::is_direct,
                  &T::thread_piece_grains, &T::prefetch_lhs, &T::lhs_copy_factor, &T::thread_work_per_byte,
                  &T::transposes, &T::l1_bytes_per_k, &T::l2_bytes_per_element, &T::panel, &T::column_rows,
                  &T::masks_depth, &T::thread_share, &T::when_aliased, &T::burst),
        "0 48 72 96 104 112 116 124 128 132 136 140 160 200 240 241 242 243 244 "
        "247 250 253 254 257 258 259 260 261 262 264 265 266 267 268 272 274 276 278 279 280 281 of 288");
  }
}

TEST(PlanFormat, TheLinkAndTheArgumentsOfKernels) {
  {
    using T = Link;
    EXPECT_EQ(layout_of(&T::runtime_version, &T::library_version, &T::isas, &T::group, &T::cpu, &T::kernels,
                        &T::plan, &T::constants, &T::parts),
              "0 4 8 12 16 24 32 40 48 of 96");
  }
  {
    using T = TileAddresses;
    EXPECT_EQ(layout_of(&T::lhs, &T::rhs, &T::start, &T::sums, &T::addend), "0 8 16 24 32 of 40");
  }
  {
    using T = TileArguments;
    EXPECT_EQ(
        layout_of(&T::at, &T::advance, &T::prefetch, &T::prefetch_advance, &T::prefetch_step, &T::repeats,
                  &T::steps, &T::last_depth, &T::columns, &T::lhs_row, &T::lhs_step, &T::lhs_inner,
                  &T::rhs_step, &T::rhs_inner, &T::rhs_panel, &T::start_row, &T::sums_row, &T::addend_row,
                  &T::copy, &T::copy_step, &T::is_fresh, &T::burst_prefetch_step),
        "0 40 80 88 96 100 104 108 112 116 120 124 128 132 136 140 144 148 152 160 164 168 of 176");
  }
  EXPECT_EQ(layout_of(&StageArguments::Rows::data, &StageArguments::Rows::row, &StageArguments::Rows::column),
            "0 8 12 of 16");
  {
    using T = StageArguments;
    EXPECT_EQ(
        layout_of(&T::from, &T::to, &T::other, &T::addend, &T::row_scale, &T::row_zero, &T::rows, &T::columns,
                  &T::scale, &T::other_scale, &T::least, &T::most, &T::offset, &T::factor, &T::lowest),
        "0 16 32 48 64 80 96 100 104 112 120 128 136 140 144 of 152");
  }
  {
    using T = MoveArguments;
    EXPECT_EQ(layout_of(&T::Loop::count, &T::Loop::from, &T::Loop::to), "0 4 8 of 12");
    EXPECT_EQ(layout_of(&T::from, &T::to, &T::bits, &T::loops, &T::row_from, &T::column_to),
              "0 8 16 24 72 104 of 136");
  }
  EXPECT_EQ(layout_of(&MapArguments::Rows::data, &MapArguments::Rows::row, &MapArguments::Rows::column),
            "0 8 12 of 16");
  {
    using T = MapArguments;
    EXPECT_EQ(layout_of(&T::rows, &T::columns, &T::zero, &T::first, &T::scalars, &T::operands),
              "0 4 8 16 144 656 of 1296");
  }
}

TEST(PlanFormat, Numbers) {
  {
    using enum IntegerOp;
    EXPECT_TRUE(count_up({add,
                          sub,
                          mul,
                          div,
                          div_unsigned,
                          ceil_div,
                          ceil_div_unsigned,
                          floor_div,
                          rem,
                          rem_unsigned,
                          bit_and,
                          bit_or,
                          bit_xor,
                          shift_left,
                          shift_right,
                          shift_right_unsigned,
                          min,
                          max,
                          min_unsigned,
                          max_unsigned,
                          equal,
                          less,
                          less_unsigned,
                          zero_extend,
                          wrap}));
  }
  {
    using enum Instruction::Kind;
    EXPECT_TRUE(count_up({integer, select, extent, load, add_bytes, times_bytes}));
  }
  {
    using enum PlanCheck::Kind;
    EXPECT_TRUE(count_up({condition, assertion, pad, pack, unpack}));
  }
  {
    using enum Step::Kind;
    EXPECT_TRUE(count_up({copy, fill, pack, unpack, pad, map, matmul, kernel, require, loop}));
  }
  {
    using enum Cpu;
    EXPECT_TRUE(count_up({other,
                          zen,
                          zen2,
                          zen3,
                          zen4,
                          zen5,
                          haswell,
                          skylake,
                          skylake_server,
                          ice_lake,
                          ice_lake_server,
                          alder_lake,
                          sapphire_rapids,
                          granite_rapids,
                          cortex_a53,
                          cortex_a55,
                          cortex_a72,
                          cortex_a76,
                          neoverse_n1,
                          neoverse_n2,
                          neoverse_v1,
                          neoverse_v2,
                          apple}));
  }
  {
    using enum Isa;
    int bit = 0;
    for (const Isa isa : {generic, sse2, avx2, avx512, avx512_vnni, avx512_bf16, neon, neon_dotprod, rvv,
                          simd128, neon_i8mm, rvv256})
      EXPECT_EQ(bit_of(isa), 1U << bit++) << name_of(isa);
  }
  EXPECT_TRUE(count_up({PackLevel::edges, PackLevel::tile, PackLevel::block, PackLevel::whole}));
  EXPECT_TRUE(count_up({KernelKind::rows, KernelKind::interleaved, KernelKind::dot, KernelKind::along_k}));
  EXPECT_TRUE(count_up({kNowhere, kConstants, kPrepared, kWorkspace, kFirstTensor}));
  EXPECT_TRUE(count_up({kMove1, kMove2, kMove4, kMove8, kMatmul, kBlockMatmul}));
  {
    using enum BlockFormat;
    EXPECT_TRUE(count_up({q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k, nbits4, nbits8}));
  }
  EXPECT_TRUE(count_up({kConvertLhs, kFindRanges, kFindScales, kAddProducts, kCopyRhs, kOneColumn}));
  EXPECT_TRUE(count_up({kM, kN, kK}));
  EXPECT_TRUE(count_up({OddTile::Dense::neither, OddTile::Dense::from, OddTile::Dense::to}));
  EXPECT_TRUE(kPlain == 1 && kTransposed == 2 && kStrided == 4 && kPacked == 8);
}

}  // namespace
}  // namespace tilewright::detail
