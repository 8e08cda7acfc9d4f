// A refused matmul names the cause and writes nothing.
#include <gmock/gmock.h>

#include "matmul/reference.h"
#include "tilewright/prepared_matmul.h"

namespace tilewright::test {
namespace {

using enum StatusCode;

class Refusals : public testing::Test {
 protected:
  void expect(const Status& status, StatusCode code, const char* text) {
    EXPECT_EQ(status.code(), code) << text;
    EXPECT_THAT(status.message(), testing::HasSubstr(text));
    EXPECT_EQ(memory, std::vector<float>(1000, 1));
  }

  std::vector<float> memory = std::vector<float>(1000, 1);
  float* const a = memory.data();
  float* const b = a + 300;
  float* const c = a + 600;
  const View<float, 2> lhs = view(a, {3, 5});
  const View<float, 2> rhs = view(b, {5, 4});
  const View<float, 2> out = view(c, {3, 4});
};

TEST_F(Refusals, Shapes) {
  expect(matmul(lhs, view(b, {6, 4}), out), invalid_argument, "matmul: lhs is 3x5 but rhs is 6x4");
  expect(matmul(lhs, rhs, view(c, {3, 5})), invalid_argument, "lhs is 3x5 and rhs is 5x4 but out is 3x5");
  expect(matmul(view(a, {2, 3, 5}), rhs, view(c, {3, 3, 4})), invalid_argument,
         "lhs is 2x3x5 and rhs is 5x4 but out is 3x3x4");
  expect(matmul(view(a, {5}), rhs, out), invalid_argument, "lhs has rank 1");
  expect(matmul(view(a, {-3, 5}), rhs, view(c, {-3, 4})), invalid_argument, "negative");
  expect(matmul(lhs, *pack_rhs(view(b, {6, 4})), out), invalid_argument, "lhs is 3x5 but rhs is 6x4");
  expect(matmul(lhs, PackedRhs<float>(), out), invalid_argument, "rhs is 0x0");
  constexpr int64_t kHuge = int64_t{1} << 40;
  expect(matmul(view(a, {kHuge, 1}, {0, 0}), view(b, {1, kHuge}, {0, 0}), view(c, {kHuge, kHuge})),
         invalid_argument, "too large");
  expect(mmt4d(view(a, {1, 2, 3, 1}), view(b, {1, 3, 4, 1}), view(c, {1, 1, 3, 4})), invalid_argument,
         "mmt4d: lhs is 1x2x3x1 but rhs is 1x3x4x1");
  expect(mmt4d(view(a, {1, 2, 3, 1}), view(b, {1, 2, 4, 1}), view(c, {1, 1, 4, 3})), invalid_argument,
         "but out is 1x1x4x3");
}

TEST_F(Refusals, NullData) {
  float* const null = nullptr;
  expect(matmul(view(null, {3, 5}), rhs, out), invalid_argument, "lhs is 3x5 but its data is null");
  expect(matmul(lhs, view(null, {5, 4}), out), invalid_argument, "rhs is 5x4 but its data is null");
  expect(matmul(lhs, rhs, view(null, {3, 4})), invalid_argument, "out is 3x4 but its data is null");
  expect(matmul(lhs, rhs, out, {.bias = view(null, {4})}), invalid_argument,
         "bias is 4 but its data is null");
  expect(pack_rhs(view(null, {5, 4})).status(), invalid_argument, "null");
}

TEST_F(Refusals, Overlap) {
  expect(matmul(lhs, rhs, view(a + 14, {3, 4})), overlap, "out overlaps lhs");
  expect(matmul(lhs, rhs, view(b - 11, {3, 4})), overlap, "out overlaps rhs");
  expect(matmul(lhs, rhs, view(c, {3, 4}, {3, 1})), overlap, "out overlaps itself");
  expect(matmul(lhs, rhs, out, {.bias = view(c + 4, {4})}), overlap, "out overlaps bias");
  expect(matmul(lhs, rhs, out, {.residual = view(c + 1, {3, 4})}), overlap, "out overlaps residual");
  const PackedLayout layout = {ElementType::f32, 5, 4, 1, 8};
  expect(matmul(lhs, *view_packed<float>(layout, c - 39, 160), out), overlap, "out overlaps the packed rhs");
  expect(pack_rhs(rhs, layout, b + 19, 160).status(), overlap, "overlaps rhs");
}

TEST_F(Refusals, BlocksOfOneArrayDoNotOverlap) {
  ASSERT_OK(matmul(view(a + 40, {3, 2}, {20, 1}), view(a + 2, {2, 4}, {20, 1}), view(a + 42, {3, 4}, {20, 1}),
                   {.alpha = -1, .beta = 1}));
  EXPECT_EQ(std::ranges::count(memory, -1), 12);
}

TEST_F(Refusals, Options) {
  double wide[4] = {};
  expect(matmul(lhs, rhs, out, {.bias = view(a, {5})}), invalid_argument, "bias is 5 but out has 4 columns");
  expect(matmul(lhs, rhs, out, {.bias = view(wide, {4})}), invalid_argument, "bias is f64 but must be f32");
  expect(matmul(lhs, rhs, out, {.residual = view(a, {4, 3})}), invalid_argument,
         "residual is 4x3 but out is 3x4");
  expect(matmul(lhs, rhs, out, {.min = 2, .max = 1}), invalid_argument, "min is 2 but max is 1");
  expect(matmul(lhs, rhs, out, {.min = NAN}), invalid_argument, "min is nan");
  expect(matmul(lhs, rhs, out, {.activation = static_cast<Activation>(7)}), invalid_argument,
         "7 is not an activation");
  expect(matmul(lhs, rhs, out, {.context = {.threads = -1}}), invalid_argument, "threads");
  expect(matmul(lhs, view(b, {5, 4}, {8, 2}), out,
                {.alpha = 2, .context = {.workspace = wide, .workspace_bytes = sizeof wide}}),
         workspace_too_small, "workspace");
}

TEST_F(Refusals, GatesAndNarrowBiases) {
  Float16 half[20] = {};
  BFloat16 brain[4] = {};
  std::int8_t bytes[20] = {};
  std::int32_t sums[12] = {};
  expect(matmul(lhs, rhs, out, {.gate = view(a, {4, 3})}), invalid_argument, "gate is 4x3 but out is 3x4");
  expect(matmul(lhs, rhs, out, {.gate = view(half, {3, 4})}), invalid_argument,
         "gate is f16 but must be f32");
  expect(matmul(lhs, rhs, out, {.gate = view(c + 1, {3, 4})}), overlap, "out overlaps gate");
  expect(matmul(lhs, view(bytes, {5, 4}), view(sums, {3, 4}), {.gate = out}), invalid_argument,
         "cannot take a gate");
  expect(matmul(lhs, rhs, out, {.bias = view(half, {4})}), invalid_argument, "bias is f16 but must be f32");
  expect(matmul(lhs, view(half, {5, 4}), out, {.bias = view(brain, {4})}), invalid_argument,
         "bias is bf16 but must be f32 or f16");
}

TEST_F(Refusals, TwoBatches) {
  const auto many = view(c, {3, 2, 3, 4});
  expect(matmul(view(a, {2, 2, 3, 5}), rhs, many), invalid_argument,
         "lhs is 2x2x3x5 and rhs is 5x4 but out is 3x2x3x4");
  expect(matmul(lhs, view(b, {2, 1, 5, 4}), out), invalid_argument, "rhs is 2x1x5x4 but out is 3x4");
  expect(matmul(lhs, rhs, many, {.gate = view(a, {2, 2, 3, 4})}), invalid_argument,
         "gate is 2x2x3x4 but out is 3x2x3x4");
  expect(matmul(lhs, rhs, out, {.residual = view(a, {2, 1, 3, 4})}), invalid_argument,
         "residual is 2x1x3x4 but out is 3x4");
  expect(matmul(lhs, rhs, many, {.bias = view(a, {3, 1, 1, 4})}), invalid_argument, "bias is 3x1x1x4");
  expect(matmul(lhs, rhs, view(c, {-1, 2, 3, 4})), invalid_argument, "negative");
  expect(matmul(lhs, rhs, view(c, {3, 2, 3, 4}, {INT64_MIN, 12, 4, 1})), invalid_argument, "too large");
  expect(prepare_matmul(lhs, rhs, many).status(), invalid_argument, "out has rank 4");
  // In each of these, the products at the first index of the outer batch are valid.
  expect(matmul(lhs, rhs, view(c, {3, 2, 3, 4}, {12, 12, 4, 1})), overlap, "out overlaps itself");
  expect(matmul(view(c + 70, {3, 5}), rhs, many), overlap, "out overlaps lhs");
  expect(matmul(lhs, view(b, {3, 1, 5, 4}, {150, 0, 4, 1}), many), overlap, "out overlaps rhs");
  expect(matmul(lhs, rhs, many, {.bias = view(c + 70, {4})}), overlap, "out overlaps bias");
  expect(matmul(lhs, rhs, many, {.gate = view(c, {2, 3, 4})}), overlap, "out overlaps gate");
}

TEST_F(Refusals, JoinsAndColumns) {
  expect(pack_rhs<float>({{rhs, rhs, lhs}}).status(), invalid_argument,
         "matrix 2 is 3x5 f32 but the first has 5 rows");
  expect(pack_rhs<float>(std::span<const View<const float, 2>>()).status(), invalid_argument, "no matrices");
  const View<const float, 2> endless = {nullptr, {0, INT64_MAX}};
  expect(pack_rhs<float>({{endless, endless}}).status(), invalid_argument, "too many columns");
  const PackedLayout layout = {ElementType::f32, 5, 8, 1, 8};
  expect(pack_rhs<float>({{rhs, rhs, rhs}}, layout, c, 160).status(), invalid_argument,
         "rhs is 5x12 f32 but the layout is for 5x8");
  expect(pack_rhs<float>({{rhs, view(c + 39, {5, 4})}}, layout, c, 160).status(), overlap, "overlaps rhs");

  const auto packed = pack_rhs(view(b, {4, 6}));
  const std::int32_t columns[] = {0, 5, 6, 0, 0, -1};
  expect(read_columns(*packed, view(columns, {3}), out), invalid_argument,
         "read_columns: columns[2] is 6 but the matrix has 6 columns");
  expect(read_columns(*packed, view(columns + 3, {3}), out), invalid_argument, "columns[2] is -1");
  expect(read_columns(*packed, view(columns, {2}), out), invalid_argument, "out is 3x4 but must be 2x4");
  expect(read_columns(*packed, {nullptr, {3}, {1}}, out), invalid_argument, "its data is null");
  expect(read_columns(*packed, view(reinterpret_cast<std::int32_t*>(c), {3}), out), overlap,
         "out overlaps columns");
}

TEST_F(Refusals, QuantizedOptions) {
  std::int8_t bytes[20] = {};
  std::int8_t narrow[12] = {};
  std::int32_t sums[12] = {};
  const auto weights = view(bytes, {5, 4});
  expect(matmul(lhs, weights, out, {.lhs_scale = 0.0F}), invalid_argument,
         "lhs_scale is 0 but must be positive");
  expect(matmul(lhs, weights, out, {.lhs_zero_point = -1}), invalid_argument,
         "lhs_zero_point is -1, which is not a value of u8");
  expect(matmul(lhs, weights, out, {.rhs_scale = view(a, {3})}), invalid_argument,
         "rhs_scale is 3 but out has 4 columns");
  expect(matmul(lhs, weights, out, {.out_scale = 2}), invalid_argument, "need an i8 or u8 out");
  expect(matmul(lhs, weights, view(narrow, {3, 4}), {.out_zero_point = 128}), invalid_argument,
         "out_zero_point is 128");
  expect(matmul(lhs, weights, view(sums, {3, 4}), {.rhs_scale = 2.0F}), invalid_argument,
         "cannot take rhs_scale");
  expect(matmul(view(bytes, {3, 5}), weights, out, {.find_lhs_scale = true}), invalid_argument,
         "needs an f32 lhs");
}

TEST_F(Refusals, PackedLayouts) {
  expect(packed_bytes({ElementType::f32, 5, 4, 0, 8}).status(), invalid_argument, "a tile's sides");
  expect(packed_bytes({ElementType::f32, 5, 4, 1, 8, "NKkk"}).status(), invalid_argument,
         "the order must be");
  expect(packed_bytes({ElementType::f32, int64_t{1} << 40, int64_t{1} << 40}).status(), invalid_argument,
         "too large");
  expect(view_packed<float>({ElementType::f32, 5, 4, 1, 8}, a, 159).status(), invalid_argument,
         "needs 160 bytes but there are 159");
  expect(view_packed<float>({ElementType::f16, 5, 4, 1, 8}, a, 160).status(), invalid_argument, "for f16");
  expect(matmul(lhs, *view_packed<float>({ElementType::f32, 5, 4, 3, 8}, b, 192), out), unsupported,
         "packed as NKnk in tiles of 3 x 8");
}

}  // namespace
}  // namespace tilewright::test
