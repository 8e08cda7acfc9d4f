// Block-quantized matmuls have no kernels that transpose 16-bit elements, and must take any strides without.
#include "blocks/reference.h"

namespace tilewright::test {
namespace {

TEST(BlockStrides, SixteenBitOperandsGiveTheSameBitsInAnyOrder) {
  Random random(1);
  constexpr int64_t kM = 35, kK = 96, kN = 37;
  const auto rhs = pack_blocks<BlockFormat::q4_0>(random_raw({BlockFormat::q4_0, kK, kN}, random).raw());
  ASSERT_OK(rhs.status());
  const auto pattern = [](int64_t i, int64_t j) { return static_cast<double>((7 * i + 3 * j) % 19 - 9); };
  const auto product = [&](Order order) {
    const auto lhs = Matrix<Float16>(kM, kK, order).fill(pattern);
    const auto residual = Matrix<BFloat16>(kM, kN, order).fill(pattern);
    const Matrix<BFloat16> out(kM, kN, order);
    EXPECT_STREQ(matmul(lhs.view, *rhs, out.view, {.residual = residual.view}).message(), "");
    std::vector<std::uint16_t> bits(kM * kN);
    for (int64_t i = 0; i < kM * kN; ++i) bits[i] = out(i / kN, i % kN).bits;
    return bits;
  };
  for (const Order order : {Order::columns, Order::padded, Order::spaced, Order::reversed})
    EXPECT_EQ(product(order), product(Order::rows)) << static_cast<int>(order);
}

}  // namespace
}  // namespace tilewright::test
