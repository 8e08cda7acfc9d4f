// What the decoder's kernels compute. The names are those of contract/decoder_table.h.
#pragma once

#include <functional>

#include "algorithms/functions.h"
#include "algorithms/reductions.h"

namespace tilewright::gen {

using Term = std::function<Halide::Expr(const Halide::Expr& index)>;

/// Joins `start` and the first `length` terms.
inline ReductionTerms joined_terms(const Halide::Expr& start, const Halide::Expr& length, const Term& term,
                                   const InterleavedReduction::Join& join) {
  using Exprs = ReductionTerms::Exprs;
  ReductionTerms terms;
  terms.extents = {length};
  terms.starts = {start};
  terms.step = [=](const Exprs& so_far, const Exprs& at) { return Exprs{join(so_far[0], term(at[0]))}; };
  terms.finish = [](const Exprs& last) { return last[0]; };
  return terms;
}

/// What a row is multiplied by, given the sum of its squares.
inline Halide::Expr inverse_rms(const Halide::Expr& squares, const Halide::Expr& length,
                                const Halide::Expr& epsilon) {
  return over(1.0F, Halide::strict_float(Halide::sqrt(plus(over(squares, length), epsilon))));
}

/// Member 0 or 1 of the pair (x, y), once that is turned by an angle.
inline Halide::Expr turned(const Halide::Expr& member, const Halide::Expr& x, const Halide::Expr& y,
                           const Halide::Expr& cosine, const Halide::Expr& sine) {
  return choose(member == 0, minus(times(x, cosine), times(y, sine)), plus(times(x, sine), times(y, cosine)));
}

/// e^(score - most), or exactly 0 for a score that is masked, whatever it holds.
inline Halide::Expr softmax_weight(const Halide::Expr& is_visible, const Halide::Expr& score,
                                   const Halide::Expr& most) {
  const Halide::Expr minus_infinity = Halide::reinterpret<float>(Halide::Expr(0xff800000U));
  return quick_exp_f32(minus(choose(is_visible, score, minus_infinity), most));
}

}  // namespace tilewright::gen
