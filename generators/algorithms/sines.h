// The sine and cosine of any f32, as vector arithmetic on f64. docs/programs.md gives their error bounds.
//
// Both need x / pi, less a whole number. An f32 may lie within 2^-30 of a multiple of pi / 2, and be as large
// as 2^128, so that takes nearly 200 bits of 1 / pi. They come in pieces so short that the product of x and a
// piece is exact. A large x skips the first pieces, as Payne and Hanek do: those products are even numbers,
// which are whole turns.
#pragma once

#include <array>
#include <cmath>

#include "algorithms/functions.h"

namespace tilewright::gen {

/// Three f64 whose sum is size / pi, less an even number. The first two are exact, and the first is at
/// most 1.
inline std::array<Halide::Expr, 3> half_turns(const Halide::Expr& size) {
  constexpr int kPieceBits = 28;
  constexpr int kPieces[] = {0x517cc1b, 0x727220a, 0x94fe13a, 0xbe8fa9a, 0x6ee06db, 0x14acc9e, 0x21c820f};
  const auto piece = [&](int i) { return std::ldexp(kPieces[i], -kPieceBits * (i + 1)); };
  std::array<Halide::Expr, 3> terms;
  for (int term = 0; term < 3; ++term) {
    const auto after = [&](int skipped) {
      return Halide::Expr(piece(skipped + term) + (term == 2 ? piece(skipped + 3) : 0));
    };
    Halide::Expr factor = after(0);
    for (int skipped = 1; skipped <= 3; ++skipped) {
      // From here on, the last bit of an f32 is worth 2^(kPieceBits * skipped + 1) or more.
      const float first = std::ldexp(1.0F, kPieceBits * skipped + 24);
      factor = choose(below(size, first), factor, after(skipped));
    }
    terms[term] = times(factor, size);
  }
  // Adding this rounds to an even number.
  const Halide::Expr shift(0x1.8p53);
  terms[0] = minus(terms[0], minus(plus(terms[0], shift), shift));
  return terms;
}

/// sin(|x| + pi * phase), which is sin(pi r) for an r of at most 1/2, negated once for each half turn before
/// it.
inline Halide::Expr sine_of_size(const Halide::Expr& x, double phase) {
  const auto [first, second, third] = half_turns(magnitude_of(x));
  const Rounded n(plus(plus(plus(first, second), third), Halide::Expr(phase)));
  const Halide::Expr r = plus(plus(minus(first, minus(n.number(), Halide::Expr(phase))), second), third);
  const Halide::Expr ratio = polynomial(times(r, r), {0.077560386848795, -0.598242126343934, 2.55006972632251,
                                                      -5.16770968479826, 3.14159263689539});
  const Halide::Expr sine =
      Halide::reinterpret<double>(bits_of(times(r, ratio)) ^ (bits_of(n.shifted) << 63));
  return choose(below(magnitude_of(x), x.type().max()), Halide::cast<float>(sine), quiet_nan(x.type()));
}

inline Halide::Expr sin_f32(const Halide::Expr& x) {
  return Halide::reinterpret<float>(bits_of(sine_of_size(x, 0)) ^ sign_bit_of(x));
}

inline Halide::Expr cos_f32(const Halide::Expr& x) { return sine_of_size(x, 0.5); }

}  // namespace tilewright::gen
