// How a block of floats is quantized. Each step is one IEEE operation, in the order that gives GGUF's formats
// the same codes and scales as other tools do.
#pragma once

#include <Halide.h>

#include <array>
#include <cstdint>
#include <functional>
#include <limits>

#include "algorithms/numbers.h"
#include "contract/block_packer.h"
#include "contract/block_source.h"

namespace tilewright::gen {

/// Turns the bits of an f32, as an i32, into an integer that sorts as the float does, and back. NaNs lie
/// beyond the infinities, so the least and the greatest of these never lose one.
inline Halide::Expr sortable(const Halide::Expr& bits) { return bits ^ (bits >> 31 & INT32_MAX); }

/// The bits of an f32's magnitude, which also sort as it does.
inline Halide::Expr magnitude_bits(const Halide::Expr& bits) { return bits & INT32_MAX; }

/// Gives the least value that an i32 takes over the weights of a block. That i32 is a function of a weight's
/// bits and of its place in the block.
using LeastOfBlock = std::function<Halide::Expr(
    const std::function<Halide::Expr(const Halide::Expr& bits, const Halide::Expr& place)>&)>;

/// A block's fields, by detail::FitField.
using Fitted = std::array<Halide::Expr, detail::kFitFields>;

inline Fitted fit_block(detail::Fit fit, const detail::BlockCoding& coding, const LeastOfBlock& least_of) {
  using Halide::Expr;
  const auto number = [](const Expr& bits) { return Halide::reinterpret<float>(bits); };
  const auto greatest_of = [&](Expr (*key)(const Expr&)) {
    return ~least_of([&](const Expr& bits, const Expr&) { return ~key(bits); });
  };
  const int highest_code = 2 * coding.middle() - 1;
  Expr scale;
  Expr least = 0.0F;
  if (fit == detail::Fit::range) {
    Expr low = least_of([](const Expr& bits, const Expr&) { return sortable(bits); });
    Expr high = greatest_of(sortable);
    if (coding.shift == detail::Shift::zero) {
      // The zero point is a code, so the range must hold 0.
      low = Halide::min(low, 0);
      high = Halide::max(high, 0);
    }
    least = number(sortable(low));
    scale = over(minus(number(sortable(high)), least), highest_code);
  } else if (const Expr peak = greatest_of(magnitude_bits); fit == detail::Fit::magnitude) {
    scale = over(number(peak), coding.middle() - 1);
  } else {
    // Of two extremes that differ only in sign, the first counts. The lowest bit here is that sign.
    const Expr first = least_of([&](const Expr& bits, const Expr& place) {
      return Halide::select(magnitude_bits(bits) == peak, 2 * place - (bits >> 31), INT32_MAX);
    });
    const Expr sign = Halide::cast<std::uint32_t>(first) << 31;
    scale = over(number(Halide::cast<std::uint32_t>(peak) | sign), -coding.middle());
  }
  // The inverse of a subnormal scale may overflow. Such a block is as good as zeros.
  const Expr is_tiny = below(number(bits_of(scale) & INT32_MAX), std::numeric_limits<float>::min());
  const Expr inverse = choose(is_tiny, 0.0F, over(1.0F, scale));
  const Expr shift =
      coding.shift == detail::Shift::zero ? Rounded(times(minus(0.0F, least), inverse)).number() : least;
  return {scale, shift, inverse};
}

/// The u8 code of the weight `x`, in a block whose fields are finite.
inline Halide::Expr code_of(const Halide::Expr& x, const Fitted& fitted, detail::Fit fit,
                            const detail::BlockCoding& coding) {
  using Halide::Expr;
  const auto truncated = [](const Expr& number) { return Halide::cast<std::int32_t>(number); };
  const bool has_offset = coding.shift == detail::Shift::offset;
  const Expr steps =
      times(has_offset ? minus(x, fitted[detail::kFitShift]) : x, fitted[detail::kFitInverseScale]);
  Expr code;
  if (fit == detail::Fit::magnitude) {
    // Halves round away from zero.
    const Expr whole = truncated(steps);
    code = coding.middle() + whole + truncated(times(minus(steps, whole), 2));
  } else if (coding.shift == detail::Shift::zero) {
    code = truncated(plus(steps, plus(fitted[detail::kFitShift], 0.5F)));
  } else {
    code = truncated(plus(steps, has_offset ? 0.5F : static_cast<float>(coding.middle()) + 0.5F));
  }
  return Halide::min(Halide::saturating_cast<std::uint8_t>(code), 2 * coding.middle() - 1);
}

}  // namespace tilewright::gen
