#include "matmul/direct_product.h"

namespace tilewright::detail {

template <Address kBytes>
void cover_product(const DirectProduct& product, TileArguments& arguments, CallKernel call,
                   const void* closure) {
  const MatmulRule& rule = *product.rule;
  const TileAddresses corner = arguments.at;
  const Address out_row = product.out.row * kBytes;
  TileSteps steps = {.lhs_row = product.lhs.row * kBytes,
                     .rhs_column = product.rhs.column * kBytes,
                     .start_row = product.adds_first ? out_row : 0,
                     .start_column = product.adds_first ? kBytes : 0,
                     .sums_row = out_row,
                     .sums_column = kBytes,
                     .addend_row = product.adds_last ? out_row : 0,
                     .addend_column = product.adds_last ? kBytes : 0};
  const auto tile_m = static_cast<std::uint32_t>(rule.tile[kM]);
  auto tile_n = static_cast<std::uint32_t>(rule.tile[kN]);
  if (product.panel != 0) {
    steps.whole_panels = -Address{product.panel};
    steps.rhs_gap = (product.k - 1) * kBytes;
    if (product.panel == rule.panel) {
      arguments.rhs_panel = static_cast<int32_t>(product.panel * product.k);
    } else {
      tile_n = product.panel;
    }
  }
  for (std::uint32_t row = 0; row < product.m; row += tile_m) {
    for (std::uint32_t column = 0; column < product.n; column += tile_n) {
      cover(rule, product.kernels, arguments, corner + steps.down(row) + steps.across(column), steps,
            std::min(tile_m, product.m - row), std::min(tile_n, product.n - column),
            [=](Kernel kernel, const TileArguments& each) { call(closure, kernel, each); });
    }
  }
}

template void cover_product<4>(const DirectProduct&, TileArguments&, CallKernel, const void*);
template void cover_product<8>(const DirectProduct&, TileArguments&, CallKernel, const void*);

}  // namespace tilewright::detail
