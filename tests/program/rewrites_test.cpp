// Each rewrite alone: where it fires, and where it must not. random_programs_test.py checks the values.
#include "program/rewrite/rewrites.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "program/mlir/import/import.h"
#include "program/mlir/text/printer.h"

namespace tilewright::gen {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Builds a function of f32 tensors, one operation after another. `<4x?>` stands for tensor<4x?xf32>.
class Chain {
 public:
  explicit Chain(const std::string& shape) : first_(shape), shape_(shape) {}

  Chain& then(const std::string& operation, const std::string& shape) {
    const std::string from = std::regex_replace(std::regex_replace(operation, std::regex("IN"), value_),
                                                std::regex("FROM"), "<" + shape_ + ">");
    value_ = "%v" + std::to_string(count_++);
    std::string sizes;
    for (auto i = std::ranges::count(shape, '?'); i > 0; --i) sizes += i > 1 ? "%n, " : "%n";
    text_ += value_ + "e = tensor.empty(" + sizes + ") : <" + shape + ">\n" + value_ + " = " +
             std::regex_replace(std::regex_replace(from, std::regex("OUT"), value_ + "e"), std::regex("TO"),
                                "<" + shape + ">") +
             "\n";
    shape_ = shape;
    return *this;
  }

  Chain& pad(const std::string& amounts, const std::string& value, const std::string& shape) {
    return then("tensor.pad IN " + amounts +
                    " {\n^bb0(%i: index, %j: index):\n%k = arith.index_cast %i : index to i32\n" +
                    "%row = arith.sitofp %k : i32 to f32\ntensor.yield " + value + " : f32\n} : FROM to TO",
                shape);
  }
  Chain& pack(const std::string& value, const std::string& shape, const std::string& tiling = kTiling) {
    return then("linalg.pack IN " + (value.empty() ? "" : "padding_value(" + value + " : f32) ") + tiling +
                    " into OUT : FROM -> TO",
                shape);
  }
  Chain& unpack(const std::string& shape, const std::string& tiling = kTiling) {
    return then("linalg.unpack IN " + tiling + " into OUT : FROM -> TO", shape);
  }
  Chain& fill(const std::string& value) {
    return then("linalg.fill ins(" + value + " : f32) outs(IN : FROM) -> TO", shape_);
  }
  Chain& cast(const std::string& shape) { return then("tensor.cast IN : FROM to TO", shape); }
  Chain& exp() { return then("linalg.exp ins(IN : FROM) outs(OUT : TO) -> TO", shape_); }
  Chain& slice(const std::string& window, const std::string& shape) {
    return then("tensor.extract_slice IN" + window + " : FROM to TO", shape);
  }
  Chain& transpose(const std::string& permutation, const std::string& shape) {
    return then("linalg.transpose ins(IN : FROM) outs(OUT : TO) permutation = " + permutation, shape);
  }
  Chain& constant(const std::string& elements) {
    return then("arith.constant dense<" + elements + "> : TO", shape_);
  }

  // The program after rewrite `number` alone, or "unchanged".
  std::string after(int number) const {
    const std::string text = "func.func @f(%x: <" + first_ + ">, %n: index, %any: f32) -> <" + shape_ +
                             "> {\n%zero = arith.constant 0.0 : f32\n%minus_zero = arith.constant -0.0 : "
                             "f32\n%one = arith.constant 1.0 : f32\n" +
                             text_ + "return " + value_ + " : <" + shape_ + ">\n}";
    Graph graph = mlir::import_program(
        "f.mlir", std::regex_replace(text, std::regex("<([0-9?][0-9x?]*)>"), "tensor<$1xf32>"));
    const Rewrite& rewrite = all_rewrites()[number - 1];
    EXPECT_EQ(rewrite.number, number);
    return Rewriter(graph, {&rewrite, 1}).run().empty() ? "unchanged" : mlir::print_program(graph);
  }

  static constexpr const char* kTiling = "inner_dims_pos = [0, 1] inner_tiles = [4, 2]";

 private:
  std::string first_;
  std::string shape_;
  std::string value_ = "%x";
  std::string text_;
  int count_ = 0;
};

const std::string kUnchanged = "unchanged";
auto has_no(const std::string& text) { return AllOf(HasSubstr("func.func"), Not(HasSubstr(text))); }

TEST(Rewrite1, APadThatAddsNothingIsItsSource) {
  EXPECT_THAT(Chain("?x4").pad("low[0, 0] high[0, 0]", "%one", "?x4").after(1), HasSubstr("return %x"));
  EXPECT_THAT(Chain("3x4").pad("low[0, %n] high[%n, 0]", "%one", "3x4").after(1), HasSubstr("return %x"));
  EXPECT_EQ(Chain("3x4").pad("nofold low[0, 0] high[0, 0]", "%one", "3x4").after(1), kUnchanged);
  EXPECT_EQ(Chain("?x4").pad("low[0, 0] high[%n, 0]", "%one", "?x4").after(1), kUnchanged);
}

TEST(Rewrite2, CastsFoldIntoStaticTypes) {
  EXPECT_THAT(Chain("?x4").pad("nofold low[0, 0] high[%n, 0]", "%one", "?x4").cast("8x4").after(2),
              AllOf(has_no("tensor.cast"), HasSubstr("nofold"), HasSubstr("to tensor<8x4xf32>")));
  EXPECT_THAT(Chain("?x4").pack("%one", "?x2x4x2").cast("3x2x4x2").after(2), has_no("tensor.cast"));
  EXPECT_THAT(Chain("3x2x4x2").unpack("?x4").cast("9x4").after(2), has_no("tensor.cast"));
  EXPECT_EQ(Chain("?x4").cast("8x4").after(2), kUnchanged);
}

TEST(Rewrite3, APaddedFillIsALargerFill) {
  EXPECT_THAT(Chain("?x4").fill("%any").pad("low[%n, 1] high[0, 1]", "%any", "?x6").after(3),
              has_no("tensor.pad"));
  EXPECT_THAT(Chain("7x4").fill("%one").pack("%one", "2x2x4x2").after(3), has_no("linalg.pack"));
  EXPECT_THAT(Chain("8x4").fill("%one").pack("%zero", "2x2x4x2").after(3), has_no("linalg.pack"));
  EXPECT_EQ(Chain("7x4").fill("%one").pack("%zero", "2x2x4x2").after(3), kUnchanged);
  EXPECT_EQ(Chain("3x4").fill("%zero").pad("low[1, 0] high[0, 0]", "%minus_zero", "4x4").after(3),
            kUnchanged);
  EXPECT_EQ(Chain("3x4").fill("%one").pad("nofold low[1, 0] high[0, 0]", "%one", "4x4").after(3), kUnchanged);
}

TEST(Rewrite4, APadOfNothingIsItsValue) {
  EXPECT_THAT(Chain("0x4").pad("nofold low[1, 0] high[2, 0]", "%one", "3x4").after(4),
              AllOf(has_no("tensor.pad"), HasSubstr("linalg.fill")));
  EXPECT_THAT(Chain("0x4").pad("low[1, 0] high[2, 0]", "%row", "3x4").after(4),
              AllOf(has_no("tensor.pad"), HasSubstr("tensor.generate")));
  EXPECT_EQ(Chain("?x4").pad("low[1, 0] high[2, 0]", "%one", "?x4").after(4), kUnchanged);
}

TEST(Rewrite5, TwoPadsOfOneValueMerge) {
  const auto twice = [](const std::string& flag, const std::string& first, const std::string& second) {
    return Chain("3x4")
        .pad(flag + "low[1, 0] high[0, 2]", first, "4x6")
        .pad("low[2, 1] high[3, 0]", second, "9x7")
        .after(5);
  };
  EXPECT_THAT(twice("", "%one", "%one"), HasSubstr("tensor.pad %x low[3, 1] high[3, 2]"));
  EXPECT_EQ(twice("", "%zero", "%minus_zero"), kUnchanged);
  EXPECT_EQ(twice("", "%row", "%row"), kUnchanged);
  EXPECT_EQ(twice("nofold ", "%one", "%one"), kUnchanged);
}

TEST(Rewrite6, APackThatCannotPadLosesItsValue) {
  EXPECT_THAT(Chain("8x4").pack("%one", "2x2x4x2").after(6), has_no("padding_value"));
  EXPECT_EQ(Chain("7x4").pack("%one", "2x2x4x2").after(6), kUnchanged);
  EXPECT_EQ(Chain("8x4").pack("%one", "3x2x4x2").after(6), kUnchanged);
  EXPECT_EQ(Chain("?x4").pack("%one", "2x2x4x2").after(6), kUnchanged);
}

TEST(Rewrite7, PackAndUnpackCancel) {
  EXPECT_THAT(Chain("7x4").pack("%one", "2x2x4x2").unpack("7x4").after(7), HasSubstr("return %x"));
  EXPECT_THAT(Chain("2x2x4x2").unpack("8x4").pack("", "2x2x4x2").after(7), HasSubstr("return %x"));
  EXPECT_EQ(Chain("2x2x4x2").unpack("7x4").pack("%one", "2x2x4x2").after(7), kUnchanged);
  EXPECT_EQ(Chain("7x4").pack("%one", "2x2x4x2").unpack("8x4").after(7), kUnchanged);
  EXPECT_EQ(Chain("8x4")
                .pack("", "2x2x4x2")
                .unpack("8x4", std::string("outer_dims_perm = [1, 0] ") + Chain::kTiling)
                .after(7),
            kUnchanged);
}

TEST(Rewrite8, APadFoldsIntoThePackAfterIt) {
  EXPECT_THAT(Chain("5x3").pad("low[0, 0] high[3, 1]", "%one", "8x4").pack("", "2x2x4x2").after(8),
              AllOf(has_no("tensor.pad"), HasSubstr("padding_value")));
  EXPECT_EQ(Chain("5x4").pad("low[1, 0] high[2, 0]", "%one", "8x4").pack("", "2x2x4x2").after(8), kUnchanged);
  EXPECT_EQ(Chain("3x4").pad("low[0, 0] high[5, 0]", "%one", "8x4").pack("", "2x2x4x2").after(8), kUnchanged);
  EXPECT_EQ(Chain("5x4").pad("low[0, 0] high[1, 0]", "%one", "6x4").pack("%zero", "2x2x4x2").after(8),
            kUnchanged);
  EXPECT_EQ(Chain("5x4").pad("nofold low[0, 0] high[3, 0]", "%one", "8x4").pack("", "2x2x4x2").after(8),
            kUnchanged);
  EXPECT_EQ(Chain("8x3")
                .pad("low[0, 0] high[0, 1]", "%one", "8x4")
                .pack("", "2x4x4", "inner_dims_pos = [0] inner_tiles = [4]")
                .after(8),
            kUnchanged);
}

TEST(Rewrite9, ASliceFoldsIntoTheUnpackBeforeIt) {
  const auto sliced = [](const std::string& window, const std::string& shape) {
    return Chain("2x2x4x2").unpack("8x4").slice(window, shape).after(9);
  };
  EXPECT_THAT(sliced("[0, 0] [5, 3] [1, 1]", "5x3"), has_no("extract_slice"));
  EXPECT_EQ(sliced("[1, 0] [5, 3] [1, 1]", "5x3"), kUnchanged);
  EXPECT_EQ(sliced("[0, 0] [4, 3] [1, 1]", "4x3"), kUnchanged);
  EXPECT_EQ(sliced("[0, 0] [4, 4] [2, 1]", "4x4"), kUnchanged);
  EXPECT_EQ(sliced("[0, 0] [8, 1] [1, 1]", "8"), kUnchanged);
}

TEST(Rewrite9, ATransposeFoldsIntoEither) {
  EXPECT_THAT(Chain("4x8").transpose("[1, 0]", "8x4").pack("", "2x2x4x2").after(9),
              AllOf(has_no("transpose"), HasSubstr("inner_dims_pos = [1, 0]")));
  EXPECT_THAT(Chain("8x6").pack("", "2x3x4x2").transpose("[1, 0, 3, 2]", "3x2x2x4").after(9),
              AllOf(has_no("transpose"), HasSubstr("inner_tiles = [2, 4]")));
  EXPECT_THAT(Chain("2x2x4x2").unpack("8x4").transpose("[1, 0]", "4x8").after(9), has_no("transpose"));
  EXPECT_THAT(Chain("3x2x4x2").transpose("[1, 0, 2, 3]", "2x3x4x2").unpack("8x6").after(9),
              has_no("transpose"));
  EXPECT_EQ(Chain("8x6").pack("", "2x3x4x2").transpose("[0, 2, 1, 3]", "2x4x3x2").after(9), kUnchanged);
}

TEST(Rewrite10, LayoutsMoveThroughMapsUnlessPaddingWouldShow) {
  EXPECT_THAT(Chain("2x2x4x2").unpack("7x4").exp().after(10), HasSubstr("ins(%x : tensor<2x2x4x2xf32>)"));
  EXPECT_THAT(Chain("8x4").constant("2.0").exp().pack("", "2x2x4x2").after(10),
              HasSubstr("-> tensor<2x2x4x2xf32>\n  return"));
  // exp(0) is not the 0 that the pack must leave in its padding.
  EXPECT_EQ(Chain("7x4").constant("2.0").exp().pack("%zero", "2x2x4x2").after(10), kUnchanged);
  const std::string numbered =
      "linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = [\"parallel\", "
      "\"parallel\"]} outs(IN : FROM) {\n"
      "^bb0(%e: f32):\n%i = linalg.index 0 : index\n%k = arith.index_cast %i : index to i32\n%r = "
      "arith.sitofp %k : i32 to f32\n"
      "%s = arith.addf %e, %r : f32\nlinalg.yield %s : f32\n} -> TO";
  EXPECT_EQ(Chain("2x2x4x2").unpack("7x4").then(numbered, "7x4").after(10), kUnchanged);
}

TEST(Rewrite11, ConstantsAreMovedAtCompileTime) {
  const auto shown = [](std::string text) {
    return std::regex_replace(text, std::regex("\\.000000e\\+00"), "");
  };
  const std::string tiling = "inner_dims_pos = [1] inner_tiles = [4]";
  EXPECT_THAT(shown(Chain("1x3").constant("[[7.0, 8.0, 9.0]]").pack("%one", "1x1x4", tiling).after(11)),
              HasSubstr("dense<[[[7, 8, 9, 1]]]>"));
  EXPECT_THAT(shown(Chain("1x1x4").constant("[[[7.0, 8.0, 9.0, 1.0]]]").unpack("1x2", tiling).after(11)),
              HasSubstr("dense<[[7, 8]]>"));
  EXPECT_THAT(shown(Chain("1x2")
                        .constant("[[7.0, 8.0]]")
                        .pad("low[0, 1] high[0, 0]", "%one", "1x3")
                        .transpose("[1, 0]", "3x1")
                        .after(11)),
              HasSubstr("dense<[[1], [7], [8]]>"));
  EXPECT_EQ(Chain("1x3").constant("[[7.0, 8.0, 9.0]]").pack("%any", "1x1x4", tiling).after(11), kUnchanged);
  EXPECT_EQ(Chain("1x2").constant("[[7.0, 8.0]]").pad("nofold low[0, 1] high[0, 0]", "%one", "1x3").after(11),
            kUnchanged);
  EXPECT_EQ(Chain("1x2")
                .constant("[[7.0, 8.0]]")
                .pad("low[0, 0] high[99999, 99998]", "%one", "100000x100000")
                .after(11),
            kUnchanged);
}

}  // namespace
}  // namespace tilewright::gen
