#include "kernels/row_streams.h"

#include <cstddef>

#include "kernels/matmul_kernels.h"

namespace tilewright::gen {

using detail::kPanelColumns;
using detail::TileAddresses;
using detail::TileArguments;
using Halide::Expr;

LoweredKernel in_streams(const LoweredKernel& tile, int panels) {
  return repeating(tile, [=](const LoweredKernel::FieldValues& given, const Expr& turn, Halide::Type type,
                             std::size_t offset) {
    const auto advance = [&](std::size_t member) {
      return given(Halide::UInt(64), offsetof(TileArguments, advance) + member);
    };
    // Streams that are an even number of panels apart tend to share their sets of the cache. So a stretch has
    // an odd number, and a last turn may be left to take its panels as they lie.
    const Expr stretch = (given(Halide::Int(32), offsetof(TileArguments, repeats)) - 1) | 1;
    const Expr goes_across = stretch > 1 && turn < stretch && advance(offsetof(TileAddresses, rhs)) != 0;
    if (offset == kStartPanel || offset == kSumsPanel) {
      const Expr bytes =
          advance(offset == kStartPanel ? offsetof(TileAddresses, start) : offsetof(TileAddresses, sums));
      return Halide::select(goes_across, Halide::cast<int>(bytes) / (4 * panels) * stretch, kPanelColumns);
    }
    const Expr value = given(type, offset);
    if (offset == offsetof(TileArguments, rhs_panel))
      return Halide::select(goes_across, value * stretch, value);
    const bool is_advance = offset - offsetof(TileArguments, advance) < sizeof(TileAddresses) ||
                            offset == offsetof(TileArguments, prefetch_advance);
    return is_advance ? Halide::select(goes_across, value / panels, value) : value;
  });
}

}  // namespace tilewright::gen
