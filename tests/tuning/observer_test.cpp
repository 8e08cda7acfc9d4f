// The callback that is told of shapes.
#include <gmock/gmock.h>

#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

void describe(void* rows, const tilewright_matmul_shape* shape) {
  std::ostringstream row;
  row << shape->batch << "x" << shape->m << "x" << shape->n << "x" << shape->k << " " << shape->lhs_type
      << " " << shape->rhs_type << " " << shape->lhs << " " << shape->rhs << " " << shape->lhs_stride << " "
      << shape->rhs_stride << " " << shape->out_stride;
  static_cast<std::vector<std::string>*>(rows)->push_back(row.str());
}

TEST(ShapeObserver, IsToldOfEachValidMatmulWhileItIsSet) {
  std::vector<float> ones(256, 1), sums(256);
  const auto lhs = view(ones.data(), {3, 5});
  const auto rhs = view(ones.data(), {5, 4});
  const auto out = view(sums.data(), {3, 4});
  std::vector<std::string> rows;
  const tilewright_shape_observer observer = {describe, &rows};
  tilewright_observe_shapes(&observer);
  EXPECT_TRUE(matmul(lhs, rhs, out).ok());
  EXPECT_EQ(sums[11], 5);
  EXPECT_TRUE(matmul(view(ones.data(), {3, 5}, {1, 8}), view(ones.data(), {5, 4}, {9, 2}), out).ok());
  EXPECT_TRUE(
      matmul(view(ones.data(), {2, 3, 5}), *pack_rhs(rhs), view(sums.data(), {2, 3, 4}, {64, 16, 1})).ok());
  EXPECT_FALSE(matmul(rhs, rhs, out).ok());
  EXPECT_TRUE(matmul_workspace_bytes(lhs, rhs, out).ok());
  EXPECT_TRUE(matmul(view(ones.data(), {0, 5}), rhs, view(sums.data(), {0, 4})).ok());
  tilewright_observe_shapes(nullptr);
  EXPECT_TRUE(matmul(lhs, rhs, out).ok());
  EXPECT_THAT(rows, testing::ElementsAre("1x3x4x5 f32 f32 plain plain 5 4 4",
                                         "1x3x4x5 f32 f32 transposed strided 8 9 4",
                                         "2x3x4x5 f32 f32 plain packed 5 0 16"));
}

}  // namespace
}  // namespace tilewright
