// Every reason to refuse a layout: the message names it, and nothing is written.
#include <gmock/gmock.h>

#include <vector>

#include "contract/shape_rules.h"
#include "layout/reference.h"
#include "tilewright/layout.h"

namespace tilewright::test {
namespace {

class Refusals : public testing::Test {
 protected:
  DynamicView<const float> source(const Indices& shape) const { return {source_.data(), shape}; }
  DynamicView<float> out(const Indices& shape, const Indices& strides = {}) {
    return {out_.data(), shape, strides};
  }

  void expect(const Status& status, const char* message, StatusCode code = StatusCode::invalid_argument) {
    EXPECT_STREQ(status.message(), message);
    EXPECT_EQ(status.code(), code) << message;
    EXPECT_THAT(out_, testing::Each(0)) << message;
  }

  /// Unpack and shape inference refuse the attributes in the same words as pack.
  void expect_of_tiling(const Tiling& tiling, const std::string& cause) {
    expect(pack(source({13, 15}), out({2, 8, 8, 2}), tiling, 0), ("pack: " + cause).c_str());
    expect(unpack(source({2, 8, 8, 2}), out({13, 15}), tiling), ("unpack: " + cause).c_str());
    expect(packed_shape({13, 15}, tiling).status(), ("packed_shape: " + cause).c_str());
  }

 private:
  std::vector<float> source_ = std::vector<float>(512, 1);
  std::vector<float> out_ = std::vector<float>(512, 0);
};

TEST_F(Refusals, Attributes) {
  expect_of_tiling({{0, 1}, {0, 2}},
                   "inner_tiles = [0, 2] has a tile that is not positive, for the shape 13x15");
  expect_of_tiling({{0, 1}, {8, -1}},
                   "inner_tiles = [8, -1] has a tile that is not positive, for the shape 13x15");
  expect_of_tiling({{0, 1, 2}, {8, 2, 2}},
                   "inner_tiles = [8, 2, 2] has more tiles than the rank of the shape 13x15");
  expect_of_tiling({{0}, {8, 2}},
                   "inner_dims_pos = [0] and inner_tiles = [8, 2] differ in length, for the shape 13x15");
  expect_of_tiling({{1, 1}, {8, 2}}, "inner_dims_pos = [1, 1] repeats a dimension of the shape 13x15");
  expect_of_tiling({{0, 2}, {8, 2}},
                   "inner_dims_pos = [0, 2] has a position that is out of range for the shape 13x15");
  expect_of_tiling({{-1, 0}, {8, 2}},
                   "inner_dims_pos = [-1, 0] has a position that is out of range for the shape 13x15");
  expect_of_tiling({{0, 1}, {8, 2}, {0}},
                   "outer_dims_perm = [0] is not a permutation of the dimensions of the shape 13x15");
  expect_of_tiling({{0, 1}, {8, 2}, {1, 1}},
                   "outer_dims_perm = [1, 1] is not a permutation of the dimensions of the shape 13x15");
  EXPECT_FALSE(packed_shape({13, 15}, {{0}, {detail::kDynamic}}).ok());
}

TEST_F(Refusals, PackedShapes) {
  const Tiling tiling = {{0, 1}, {8, 2}};
  expect(pack(source({13, 15}), out({2, 8, 16}), tiling, 0),
         "pack: the packed shape 2x8x16 has rank 3, but 13x15 with inner_tiles = [8, 2] has rank 4");
  expect(pack(source({13, 15}), out({2, 8, 2, 8}), tiling, 0),
         "pack: the packed shape 2x8x2x8 does not end with inner_tiles = [8, 2]; 13x15 packs into 2x8x8x2");
  expect(unpack(source({2, 7, 8, 2}), out({13, 15}), tiling),
         "unpack: the packed shape 2x7x8x2 is too small: 13x15 with inner_tiles = [8, 2] needs at least "
         "2x8x8x2");
  expect(pack(source({13, 15}), out({2, 8, 8, 2}), tiling),
         "pack: padding_value is needed: 13x15 with inner_tiles = [8, 2] does not fill the packed shape "
         "2x8x8x2");
  expect(
      pack(source({8, 4}), out({1, 3, 8, 2}), tiling),
      "pack: padding_value is needed: 8x4 with inner_tiles = [8, 2] does not fill the packed shape 1x3x8x2");
}

TEST_F(Refusals, PadsAndTransposes) {
  expect(pad(source({3, 5}), out({3, 5}), {1, -1}, {0, 0}, 1),
         "pad: low = [1, -1] has a negative amount, for the shape 3x5");
  expect(pad(source({3, 5}), out({3, 5}), {0, 0}, {0}, 1),
         "pad: high = [0] does not have one amount for each dimension of the shape 3x5");
  expect(pad(source({3, 5}), out({4, 5}), {1, 0}, {0, 2}, 1),
         "pad: out is 4x5 but 3x5 with low = [1, 0] and high = [0, 2] is 4x7");
  expect(padded_shape({3}, {1}, {INT64_MAX}).status(),
         "pad: 3 with low = [1] and high = [9223372036854775807] is too large for any memory");
  expect(transpose(source({3, 5}), out({5, 3}), {1}),
         "transpose: permutation = [1] is not a permutation of the dimensions of the shape 3x5");
  expect(transpose(source({3, 5}), out({6, 3}), {1, 0}),
         "transpose: out is 6x3 but 3x5 with permutation = [1, 0] is 5x3");
}

TEST_F(Refusals, Views) {
  expect(fill(out({3, -5}), 1), "fill: out is 3x-5 but an extent is negative");
  expect(fill(out({3, 5}, {1}), 1), "fill: out is 3x5 but has 1 strides");
  expect(fill(out(Ints(40, 1)), 1), "fill: out has more than 16 dimensions");
  expect(packed_shape(Ints(15, 1), {{0, 1}, {1, 1}}).status(),
         "packed_shape: 1x1x1x1x1x1x1x1x1x1x1x1x1x1x1 with inner_tiles = [1, 1] would have more than 16 "
         "dimensions");
  expect(fill(out({1LL << 32, 1LL << 32}), 1),
         "fill: out is 4294967296x4294967296 but that is too large for any memory with its strides");
  expect(transpose(DynamicView<float>{nullptr, {2}}, out({2}), {0}),
         "transpose: source is 2 but its data is null");
  expect(fill(out({2}), 1, {.threads = -1}), "fill: threads is -1 but must not be negative");
}

TEST_F(Refusals, Overlaps) {
  expect(fill(out({3, 5}, {4, 1}), 1), "fill: out overlaps itself: it is 3x5 with strides 4, 1",
         StatusCode::overlap);
  expect(pack(view(out({}).data + 3, {3}), out({1, 4}), {{0}, {4}}, 1), "pack: out overlaps source",
         StatusCode::overlap);
}

TEST(ShapeRules, CheckWhatIsKnownAndInferTheRestAsDynamic) {
  using namespace detail;
  constexpr Sizes kPartly = Sizes::partly_known;
  const Ints positions = {0, 1}, tiles = {8, kDynamic};
  const TilingLists tiling = {positions, tiles, {}};
  Ints shape(4);
  ASSERT_TRUE(infer_packed_shape("pack", Ints{13, 15}, tiling, shape.data(), kPartly).ok());
  EXPECT_EQ(shape, (Ints{2, kDynamic, 8, kDynamic}));
  EXPECT_EQ(padding_of(Ints{13, 15}, tiling, shape), Padding::needed);
  EXPECT_EQ(padding_of(Ints{16, 15}, tiling, shape), Padding::unknown);
  EXPECT_TRUE(check_pack_shapes(Ints{kDynamic, 15}, tiling, shape, false, kPartly).ok());
  EXPECT_STREQ(
      check_unpack_shapes(Ints{17, kDynamic}, tiling, shape, kPartly).message(),
      "unpack: the packed shape 2x?x8x? is too small: 17x? with inner_tiles = [8, ?] needs at least 3x?x8x?");
  EXPECT_TRUE(check_pad_shapes(Ints{3, 5}, Ints{kDynamic, 1}, Ints{0, 1}, Ints{9, 7}, kPartly).ok());
  EXPECT_FALSE(check_pad_shapes(Ints{3, 5}, Ints{kDynamic, 1}, Ints{0, 1}, Ints{9, 8}, kPartly).ok());
}

}  // namespace
}  // namespace tilewright::test
