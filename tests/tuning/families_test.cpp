// Families of shapes: where they end, and the shapes that stand for them.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "contract/select.h"
#include "tuning/families/sampling.h"
#include "tuning/spaces/kernel_sizes.h"

namespace tilewright::tuning {
namespace {

using detail::kPacked;
using detail::kPlain;
using detail::kTransposed;
using std::int64_t;
using testing::ElementsAre;
using enum ElementType;

constexpr gen::MatmulTypes kF32 = {f32, f32, f32};

/// One general rule, after the given ones.
LibraryRules library_with(const std::string& rules) {
  const gen::ScheduleFolder folder = [=](const std::string& name) {
    return name == "avx2.toml" ? gen::parse_rules(rules + "\n[[matmul]]\ntile = [6, 16, 1]")
                               : gen::stock_schedule(name);
  };
  return {folder, gen::find_machine("x86-64-linux", "avx2"), kF32, detail::Cpu::other};
}

std::vector<Family> parts_of(const std::string& row, const LibraryRules& library) {
  return range_families(parse_shapes("m,n,k,lhs,rhs\n" + row, "s.csv").matmuls.at(0), library);
}

std::vector<std::string> names(const std::vector<Family>& families) {
  std::vector<std::string> all;
  for (const Family& family : families) all.push_back(family.name());
  return all;
}

/// A rule with the family's conditions, as the library would hold it.
detail::MatmulRule rule_of(const Family& family, const LibraryRules& library) {
  detail::MatmulRule rule = library.chosen(family.largest()).rule;
  const gen::MatmulKeys::When when = family.conditions(library);
  std::ranges::copy(when.sizes, rule.when);
  rule.when_lhs = when.lhs;
  rule.when_rhs = when.rhs;
  rule.when_aliased = when.aliased;
  return rule;
}

std::vector<int> lines_of(const std::vector<gen::MatmulSchedule>& rules) {
  std::vector<int> lines;
  for (const gen::MatmulSchedule& rule : rules)
    lines.push_back(static_cast<int>(rule.keys.source.value().place().line));
  return lines;
}

void expect_one_family_for_each_shape(const gen::MatmulTypes& types, const LibraryRules& library) {
  const std::vector<Family> families = machine_families(types, library);
  std::vector<detail::MatmulRule> rules;
  for (const Family& family : families) rules.push_back(rule_of(family, library));
  std::mt19937 random(1);
  std::uniform_real_distribution<double> octaves(0, 12);
  for (int number = 0; number < 600; ++number) {
    MatmulShape shape;
    shape.types = types;
    shape.lhs = number % 5 < 2 ? kTransposed : kPlain;
    shape.rhs = number % 5 == 4 ? kPacked : number % 5 % 2 != 0 ? kTransposed : kPlain;
    const auto size = [&] { return static_cast<int64_t>(std::exp2(octaves(random))); };
    shape = shape.with_sizes({size(), size(), size()});
    std::vector<const Family*> found;
    for (std::size_t i = 0; i < rules.size(); ++i) {
      if (select_rule({&rules[i], 1}, library.contraction(shape)) != nullptr) found.push_back(&families[i]);
    }
    // A family of one shape is dropped, which only the smallest can be.
    if (found.empty() && shape.work() <= 64) continue;
    ASSERT_EQ(found.size(), 1) << shape.name();
    const std::vector<int> lines = lines_of(library.chosen_at_any_stride(found[0]->largest()));
    EXPECT_EQ(lines_of(library.chosen_at_any_stride(shape)), lines) << shape.name();
    EXPECT_THAT(lines, testing::Contains(lines_of({library.chosen(shape)})[0])) << shape.name();
    if (shape.rhs != kPacked) continue;
    EXPECT_EQ(library.operands(shape).layout.tile_n, library.operands(found[0]->largest()).layout.tile_n)
        << shape.name();
    rules.push_back(library.general().rule);
    EXPECT_EQ(&rule_for_packing(rules, shape.k, shape.n), &rules.back()) << shape.name();
    rules.pop_back();
  }
}

TEST(MachineFamilies, EveryShapeIsInOneWhoseShapesAllTakeItsStockRule) {
  for (const gen::Machine& machine : gen::all_machines()) {
    for (const gen::MatmulTypes& types : {kF32, gen::stock_types(i8).front()}) {
      SCOPED_TRACE(machine.isa_name() + " " + types_name(types));
      expect_one_family_for_each_shape(types, {gen::stock_folder(), machine, types, detail::Cpu::zen5});
    }
  }
}

TEST(MachineFamilies, ABlockFormatHasAFewThatCoverItsLayersInWholeBlocks) {
  const gen::MatmulTypes types = types_named("q4_k").value();
  for (const gen::Machine& machine : gen::all_machines()) {
    SCOPED_TRACE(machine.isa_name());
    const LibraryRules library(gen::stock_folder(), machine, types, detail::Cpu::other);
    const std::vector<Family> families = machine_families(types, library);
    EXPECT_LE(families.size(), 12);
    double members = 0;
    for (const Family& family : families) {
      members += family.members();
      const FamilySample sample = sample_of(family, 2);
      for (const std::vector<MatmulShape>& shapes : {sample.searched, sample.held_out}) {
        EXPECT_FALSE(shapes.empty());
        for (const MatmulShape& shape : shapes) {
          EXPECT_TRUE(family.box.contains(shape) && shape.k % 256 == 0) << shape.name();
          EXPECT_EQ(&library.chosen(shape), &library.chosen(family.largest())) << shape.name();
        }
      }
    }
    EXPECT_DOUBLE_EQ(members, 4096.0 * (16384 - 255) * 64);
  }
}

TEST(RangeFamilies, OfTwoWholeBlocksSearchOneAndHoldOutTheOther) {
  const MatmulShape range = parse_shapes("m,n,k,types\n8,16,200-700,q4_k", "s.csv").matmuls.at(0);
  const LibraryRules library(gen::stock_folder(), gen::find_machine("x86-64-linux", "avx2"), range.types,
                             detail::Cpu::other);
  const std::vector<Family> families = range_families(range, library);
  ASSERT_THAT(names(families), ElementsAre("q4_k 8x16x(256-512)"));
  const FamilySample sample = sample_of(families[0], 1);
  ASSERT_EQ(std::pair(std::ssize(sample.searched), std::ssize(sample.held_out)), std::pair(1L, 1L));
  EXPECT_EQ(sample.searched[0].k + sample.held_out[0].k, 256 + 512);
}

TEST(RangeFamilies, EndWhereARuleDoesAndAreNeverWide) {
  EXPECT_THAT(names(parts_of("1-512,64,64", library_with("[[matmul]]\nwhen = { m = [1, 6] }"))),
              ElementsAre("f32 1x64x64", "f32 (2-6)x64x64", "f32 (7-64)x64x64", "f32 (65-512)x64x64"));
  EXPECT_THAT(
      names(parts_of("4-12,64,64", library_with("[[matmul]]\nwhen = { m = [1, 6], rhs = 'transposed' }"))),
      ElementsAre("f32 (4-12)x64x64"));
}

TEST(RangeFamilies, EndWhereThePackedLayoutChanges) {
  // The first rule takes all of the range, but only the second decides a layout.
  const LibraryRules library = library_with(
      "[[matmul]]\nwhen = { m = [1, 9] }\n[[matmul]]\nwhen = { n = [1, 20] }\ntile = [6, 32, 1]");
  EXPECT_THAT(names(parts_of("8,10-40,64,,packed", library)),
              ElementsAre("f32 8x(10-20)x64 rhs=packed", "f32 8x(21-40)x64 rhs=packed"));
}

TEST(RangeFamilies, AreOfTheProductThatTheLibraryComputes) {
  EXPECT_THAT(names(parts_of("8-16,1,64,transposed", library_with(""))), ElementsAre("f32 1x(8-16)x64"));
}

TEST(Family, NarrowsByTheCutThatKeepsMost) {
  const Family family = {{{16, 2, 64}, {63, 4095, 64}, kPlain, kPlain}, {}};
  const auto without = [&](const std::vector<Sizes>& losers) {
    std::vector<MatmulShape> shapes;
    for (const Sizes& sizes : losers) shapes.push_back(family.member(sizes));
    const std::optional<Family> part = family.without(shapes);
    return part ? part->name() : "nothing";
  };
  EXPECT_EQ(without({{63, 4095, 64}}), "f32 (16-63)x(2-2047)x64");
  EXPECT_EQ(without({{16, 2, 64}, {20, 3000, 64}, {16, 3, 64}}), "f32 (16-63)x(4-1500)x64");
  EXPECT_EQ(without({{30, 100, 64}, {30, 10, 64}}), "nothing");
}

std::set<Sizes> sizes_of(const std::vector<MatmulShape>& shapes) {
  std::set<Sizes> sizes;
  for (const MatmulShape& shape : shapes) sizes.insert(shape.sizes());
  return sizes;
}

TEST(Sampling, HoldsOutOtherShapesThatReachTheEndsOfEveryRange) {
  const LibraryRules library(gen::stock_folder(), gen::find_machine("x86-64-linux", "avx512"), kF32,
                             detail::Cpu::other);
  for (const Family& family : machine_families(kF32, library)) {
    SCOPED_TRACE(family.name());
    const auto [searched, held_out] = sample_of(family, 2);
    ASSERT_FALSE(searched.empty() || held_out.empty());
    for (const MatmulShape& shape : searched)
      EXPECT_TRUE(family.box.contains(shape) && !sizes_of(held_out).contains(shape.sizes()));
    for (const MatmulShape& shape : held_out) EXPECT_TRUE(family.box.contains(shape));
    for (const detail::Loop loop : {detail::kM, detail::kN, detail::kK}) {
      const auto [least, most] =
          std::ranges::minmax(sizes_of(held_out), {}, [&](const Sizes& sizes) { return sizes[loop]; });
      EXPECT_TRUE(family.box.members() <= 4 ||
                  (least[loop] == family.box.least[loop] && most[loop] == family.box.most[loop]));
    }
  }
}

TEST(Sampling, OnlyAMachinesShapesVaryInStridesAlignmentAndThreads) {
  Family family = {{{20, 20, 20}, {300, 300, 300}, kPlain, kPlain | kTransposed}, {}, 0.01};
  const auto is_power = [](int64_t size) { return std::has_single_bit<std::uint64_t>(size); };
  const std::function<bool(const MatmulShape&)> traits[] = {
      [&](const MatmulShape& shape) { return is_power(shape.lhs_stride) && is_power(shape.out_stride); },
      [](const MatmulShape& shape) { return shape.misalignment != 0; },
      [](const MatmulShape& shape) { return shape.threads == 1; },
      [&](const MatmulShape& shape) { return std::ranges::all_of(shape.sizes(), is_power); },
      [](const MatmulShape& shape) { return shape.rhs == kTransposed; }};
  const FamilySample sample = sample_of(family, 4);
  for (const auto& has_trait : traits) {
    for (const auto& shapes : {sample.searched, sample.held_out})
      EXPECT_TRUE(std::ranges::any_of(shapes, has_trait) && !std::ranges::all_of(shapes, has_trait))
          << &has_trait - traits;
  }
  family.share = 0;
  for (const auto& has_trait : std::span(traits).first(3))
    EXPECT_TRUE(std::ranges::none_of(sample_of(family, 4).held_out, has_trait));
}

TEST(Sampling, TwoMembersGiveOneToEachSet) {
  const FamilySample sample = sample_of({{{2, 8, 8}, {3, 8, 8}, kPlain, kPlain}, {}}, 1);
  EXPECT_THAT(sizes_of(sample.searched), ElementsAre(Sizes{2, 8, 8}));
  EXPECT_THAT(sizes_of(sample.held_out), ElementsAre(Sizes{3, 8, 8}));
}

TEST(KernelSizes, AFamilyGetsWidthsForEveryEdge) {
  EXPECT_THAT(widths_for_edge(100, 96, 16, 16), ElementsAre(96, 16));
  EXPECT_THAT(widths_for_any_edge(96, 16), ElementsAre(96, 64, 48, 32, 16));
  EXPECT_THAT(widths_for_any_edge(12, 1), ElementsAre(12, 8, 4, 2, 1));
}

}  // namespace
}  // namespace tilewright::tuning
