// Shape files, the printing of rules, and the candidates that the spaces give.
#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "files/input_error.h"
#include "tuning/library_rules.h"
#include "tuning/shapes.h"
#include "tuning/spaces/kernel_sizes.h"
#include "tuning/spaces/matmul_space.h"
#include "tuning/spaces/walk_space.h"

namespace tilewright::tuning {
namespace {

using gen::parse_rules;
using testing::ElementsAre;
using testing::HasSubstr;
using enum ElementType;

constexpr Hardware kHardware = {4, 32 << 10, 1 << 20};

std::vector<std::string> names(const std::string& text) {
  const Shapes shapes = parse_shapes(text, "s.csv");
  std::vector<std::string> found;
  for (const MatmulShape& shape : shapes.matmuls) found.push_back(shape.name());
  for (const MoveShape& shape : shapes.moves) found.push_back(shape.name());
  return found;
}

TEST(ShapeFile, IsReadAsPeopleSaveIt) {
  for (const char* text : {"m,n,k\n1,2,3\n40,50,60\n", "\xEF\xBB\xBFM;N;K\r\n1;2;3\r\n;;\r\n40;50;60",
                           "m,n,k\r1,2,3\r40,50,60\r", "a|m|n|k\n|1|2E+00|3\n|4.00E+01|50|60\nTotal|41|52|63",
                           "My \"shapes\n\nk\t n\tnote\tm\n3\t2\t12\" wide\t1\n# more\n60.0\t50\t\t\"40\"\n",
                           "group,m,n,k,\n\"a, \"\"b\"\"\nc\",1,2,3,\ngroup,m,n,k,\n,40,50,60,,\n,1,2,3\n"}) {
    EXPECT_THAT(names(text), ElementsAre("f32 1x2x3", "f32 40x50x60")) << text;
  }
}

TEST(ShapeFile, HasTypesFormsAndMoves) {
  EXPECT_THAT(
      names("op,m,n,k,Type,lhs,rhs,tile,layout,padding\n,2,3,4,U8xI8,,packed\nmatmul,2,3,4,f64,transposed\n,"
            "2,1,4,,,transposed\n"
            "pack,20,30,,bf16,,,8x2,NMnm\nunpack,20,30,,,,,4\npad,20,30,,i8,,,,,1x2\n"),
      ElementsAre("u8xi8 2x3x4 rhs=packed", "f64 2x3x4 lhs=transposed", "f32 2x1x4",
                  "pack 16-bit 20x30 NMnm 2x8", "unpack 32-bit 20x30 MNmn 4x4", "pad 8-bit 20x30 by 1x2"));
}

TEST(ShapeFile, HasBlockFormats) {
  EXPECT_THAT(
      names("m,n,k,types,rhs,batch\n2,3,64,Q4_0\n2,3,64,i8xq4_0,packed\n2,3,64,f32xq4_0\n2,3,64,q8_0\n"
            "2,3,1..600,q4_k,,4\n2,3,5,nbits4\n2,3,200..300,q6_k"),
      ElementsAre("q4_0 2x3x64", "f32xq4_0 2x3x64", "q8_0 2x3x64", "q4_k 8x3x(256-512)", "nbits4 2x3x5",
                  "q6_k 2x3x256"));
  const Shapes shapes = parse_shapes(
      "m,n,k,types,Block size,scale_type,zero_points,count\n2,3,4,nbits8,,,,2\n2,3,4,nbits8,128,f16,TRUE,3",
      "s.csv");
  ASSERT_EQ(shapes.matmuls.size(), 1);
  EXPECT_EQ(shapes.matmuls[0].count, 5);
  EXPECT_EQ(shapes.matmuls[0].coding_name(), " 128 f16 z");
}

TEST(ShapeFile, TakesARangeAsPeopleTypeIt) {
  for (const std::string range : {"1-512", "1 - 512", "1–512", "1..512", "1...512", "1..=512", "1…512",
                                  "1:512", "1~512", "1 to 512", "1 TO 512", "\"[1, 512]\""})
    EXPECT_THAT(names("m,n,k\n" + range + ",7,8"), ElementsAre("f32 (1-512)x7x8")) << range;
  EXPECT_THAT(names("m,n,k,rhs,batch\n5-5,2-3,4:9\n5,3,9\n1-4,7,8,packed,2"),
              ElementsAre("f32 5x(2-3)x(4-9)", "f32 5x3x9", "f32 (2-8)x7x8 rhs=packed"));
}

TEST(ShapeFile, ADoubtfulRangeIsRefusedWithTheCause) {
  const std::pair<std::string, const char*> cases[] = {{"512-1", "the smaller end comes first"},
                                                       {"1:512:8", "no step"},
                                                       {"8-", "both of its ends"},
                                                       {"128+", "both of its ends"},
                                                       {"-5", "a whole number"},
                                                       {"<=512", "both of its ends"},
                                                       {"[1;512)", "whether the ends"},
                                                       {"8-Jan", "a date or a time"},
                                                       {"2026-01-08", "a date or a time"},
                                                       {"1/8/2026", "a date or a time"},
                                                       {"01:32", "a date or a time"},
                                                       {"1:32:00", "a date or a time"},
                                                       {"0-512", "from 1 to"},
                                                       {"1-99999999", "to 16777216"},
                                                       {"1e-3", "a whole number"},
                                                       {"1.5-3", "a whole number"}};
  for (const auto& [cell, reason] : cases)
    EXPECT_THAT([csv = "m,n,k\n" + cell + ",7,8"] { names(csv); },
                testing::ThrowsMessage<gen::InputError>(HasSubstr(reason)))
        << cell;
}

TEST(ShapeFile, RowsOfOneShapeAddUp) {
  const Shapes shapes =
      parse_shapes("m,n,k,lhs stride,count\n2,3,4,10,5\n2,3,4,20,4\n2,3,4,20,3\n2,3,4,30,1", "s.csv");
  ASSERT_EQ(shapes.matmuls.size(), 1);
  EXPECT_EQ(shapes.matmuls[0].count, 13);
  EXPECT_EQ(shapes.matmuls[0].operands().lhs.row_stride, 20);
}

TEST(ShapeFile, PastTheLimitOnlyTheMostWorkIsKeptInTheOrderOfTheFile) {
  const Shapes shapes =
      parse_shapes("m,n,k,count\n5,1,1,1\n2,1,1,1\n1,1,1,9\n3,1,1,1\n4,1,1,1\n3,1,1,1", "s.csv", 3);
  std::vector<std::string> places;
  for (const MatmulShape& shape : shapes.matmuls) places.push_back(shape.place);
  EXPECT_THAT(places, ElementsAre("s.csv:2:1", "s.csv:4:1", "s.csv:5:1"));
  EXPECT_EQ(shapes.left_out, 2);
}

TEST(ShapeFile, MovesThatDifferInAnyWayStayApart) {
  EXPECT_EQ(
      names("op,m,n,type,tile,layout,padding\npack,8,8,,2x4\nunpack,8,8,,2x4\npack,8,8,,4x2\n"
            "pack,8,8,,4x2,MNnm\npack,8,8,,2x4,NMmn\npack,8,8,f64,2x4\npad,8,8,,,,2x4\npack,8,8,i32,2x4")
          .size(),
      7);
}

TEST(ShapeFile, AMistakeIsRefusedWithItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "s.csv:1:1: error: no line"},
      {"1,2,3\n", "names all of the columns m, n and k"},
      {"m,n,k\n", "s.csv:2:1: error: there is no shape"},
      {"m,n,k,M\n1,2,3,4", "two columns named m"},
      {"m,n,k\n1,2,3\n\n1,0,3", "s.csv:4:1: error: n is \"0\""},
      {"m,n,k\n1.02E+03,2,3", "in digits alone"},
      {"m,n,k\n#1,2,3\n#VALUE!,2,3", "s.csv:3:1: error: m is \"#VALUE!\""},
      {"m,n,k\n1,2", "k is \"\""},
      {"m,n,k\n1,024,2,3", "more cells"},
      {"m;n;k\n1.000;2;3", "m is \"1.000\""},
      {"m,n,k\n1,2,99999999999999999999", "from 1 to 16777216"},
      {"m,n,k\n\"1,2,3\n", "never closed"},
      {"m,n,k,types\n1,2,3,float", "one of f32, f64"},
      {"m,n,k,types\n1,2,32,f16xq4_0", "as in f32xq4_0"},
      {"m,n,k,types\n1,2,576,q4_k", "whole blocks of q4_k, which have 256 weights"},
      {"m,n,k,types\n1,2,33-63,q8_0", "whole blocks of q8_0"},
      {"m,n,k,types\n1,2,1048576,q8_0", "at most 262144"},
      {"m,n,k,types,rhs\n1,2,32,q4_0,plain", "packed, as block-quantized"},
      {"m,n,k,types,block_size\n1,2,32,nbits4,48", "a power of two"},
      {"m,n,k,types,zero_points\n1,2,32,nbits4,2", "one of no, yes"},
      {"m,n,k,lhs\n1,2,3,packed", "one of plain, transposed, strided"},
      {"m,n,k,rhs_stride\n4,5,6,4", "at least 5"},
      {"m,n,k,rhs_stride\n4,2-9,6,8", "at least 9"},
      {"op,m,n,tile\npack,4-8,4,2", "only a matmul takes a range"},
      {"op,m,n\npack,4,4", "tile is \"\""}};
  for (const auto& [text, reason] : cases)
    EXPECT_THAT([csv = text] { names(csv); }, testing::ThrowsMessage<gen::InputError>(HasSubstr(reason)));
}

TEST(RuleText, EveryStockRuleIsReadBackAsItself) {
  for (const gen::Machine& machine : gen::all_machines()) {
    for (const ElementType rhs : {f32, f64, f16, bf16, i8}) {
      for (const gen::MatmulTypes& types : gen::stock_types(rhs)) {
        const gen::MatmulRules rules(gen::stock_folder(), machine, types, detail::Cpu::zen5);
        for (const gen::MatmulSchedule& stock : rules.stock()) {
          const std::string text = gen::matmul_key_table().write(stock.keys, rules.stock().back().keys);
          const gen::MatmulSchedule again = rules.resolve(gen::read_matmul_keys(parse_rules(text)).at(0));
          EXPECT_EQ(std::memcmp(&again.rule, &stock.rule, sizeof stock.rule), 0) << text;
          EXPECT_EQ(std::tie(again.lanes, again.unroll, again.prefetch_cache),
                    std::tie(stock.lanes, stock.unroll, stock.prefetch_cache));
        }
      }
    }
  }
}

TEST(MatmulSpace, TilesFitTheRegistersAndTheShape) {
  const auto tiles = [](int registers, int m, int n) {
    return register_tiles(registers, std::vector<RowsAndVectors>{{m, n}});
  };
  for (const auto& [rows, vectors] : tiles(16, 1000, 1000)) EXPECT_LE(rows * vectors + 2, 16);
  EXPECT_EQ(tiles(32, 7, 3).front(), std::pair(7, 3));
  EXPECT_EQ(tiles(32, 1, 1).size(), 1);
}

MatmulSpace square_space(const gen::Machine& machine, std::int64_t size) {
  detail::Contraction contraction;
  std::ranges::fill(contraction.extent, size);
  contraction.out = contraction.lhs = contraction.rhs = {0, f32, false, {size}, {1}};
  const gen::MatmulRules rules(gen::stock_schedule, machine, {f32, f32, f32});
  return {rules, contraction, rules.stock().back().keys, kHardware};
}

/// Those of the knobs that lead to valid rules that run otherwise.
std::set<std::string> keys_that_change(const Space& space) {
  std::set<std::string> keys;
  for (std::size_t knob = 0; knob < space.knobs().size(); ++knob) {
    for (const Change& change : space.changes(knob, space.start())) {
      const std::optional<std::string> signature = space.signature(change.rules());
      if (signature && signature != space.signature(space.start())) keys.insert(space.knobs()[knob].key);
    }
  }
  keys.erase("");
  return keys;
}

TEST(MatmulSpace, EveryKeyCanBeChangedOnEveryMachine) {
  for (const gen::Machine& machine : gen::all_machines())
    EXPECT_THAT(keys_that_change(square_space(machine, 2000)), testing::UnorderedElementsAreArray(kKeyNames))
        << machine.isa_name();
}

TEST(MatmulSpace, BlockRulesChangeTheKeysThatTheyHave) {
  for (const gen::Machine& machine : gen::all_machines()) {
    for (const std::string row : {"2,2048,2048,q4_0", "500,2048,2048,q6_k", "500,2048,2048,f32xnbits8"}) {
      const MatmulShape shape = parse_shapes("m,n,k,types\n" + row, "s.csv").matmuls.at(0);
      const LibraryRules library(gen::stock_folder(), machine, shape.types, detail::Cpu::other);
      gen::MatmulKeys start = library.chosen(shape).keys;
      start.when = library.conditions(shape);
      const gen::MatmulRules rules(gen::stock_folder(), machine, shape.types);
      EXPECT_TRUE(rules.applies(start));
      const MatmulSpace space(rules, library.contraction(shape), start, kHardware);
      EXPECT_THAT(keys_that_change(space),
                  testing::IsSupersetOf({"tile", "block", "pack", "prefetch", "threads"}))
          << machine.isa_name() << " " << row;
    }
  }
}

TEST(MatmulSpace, RulesThatRunAlikeAreOneAndTheCachesRuleOthersOut) {
  const gen::Machine machine = gen::find_machine("x86-64-linux", "avx2");
  const MatmulSpace small = square_space(machine, 40);
  EXPECT_EQ(small.signature("[[matmul]]\nblock = [100, 100, 100]\norder = 'NKMmn'"),
            small.signature("[[matmul]]\nblock = [0, 0, 64]\norder = 'MKNmn'"));
  EXPECT_NE(small.signature("[[matmul]]\nblock = [0, 0, 0]"),
            small.signature("[[matmul]]\nblock = [0, 0, 20]"));
  EXPECT_EQ(small.signature("[[matmul]]\nvectorize = 'k'"), std::nullopt);
  EXPECT_EQ(square_space(machine, 4000).signature("[[matmul]]\nblock = [0, 0, 0]"), std::nullopt);
}

TEST(WalkSpace, ChangesTilesBlocksOrdersAndThreads) {
  gen::WalkKeys start = gen::library_walks(gen::stock_schedule, gen::Isa::avx2, 4).back();
  start.rule.most_bytes = 1 << 22;
  EXPECT_THAT(keys_that_change(WalkSpace(start, kHardware)),
              ElementsAre("block", "order", "threads", "tile"));
}

TEST(WalkSpace, ATunedRuleGoesFirstWhereItApplies) {
  gen::ScheduleFolder folder = gen::stock_schedule;
  folder.tuned = {
      parse_rules("[[walk]]\nwhen = { isa = 'avx2', cpu = 'zen3', element_bytes = 2, min_bytes = 9 }\nread = "
                  "7\nwrite = 7\nblock = 7\nthread = 7")};
  const gen::WalkKeys first = gen::library_walks(folder, gen::Isa::avx2, 2).front();
  EXPECT_EQ(first.rule.least_bytes, 9);
  EXPECT_TRUE(first.suits(detail::Cpu::zen3));
  EXPECT_FALSE(first.suits(detail::Cpu::other));
  EXPECT_NE(gen::library_walks(folder, gen::Isa::avx2, 4).front().rule.read_bytes, 7);
  EXPECT_NE(gen::library_walks(folder, gen::Isa::sse2, 2).front().rule.read_bytes, 7);
}

}  // namespace
}  // namespace tilewright::tuning
