// What a matmul computes. Halide lists dimensions innermost first.
#pragma once

#include <Halide.h>

#include <functional>
#include <optional>

#include "algorithms/numbers.h"

namespace tilewright::gen {

/// out[m, n] = start[m, n] + the sum over K and k of lhs[m, K, k] * rhs[K, k, n], where K counts tiles of k.
/// An addend is added to that at the end.
struct MatmulAlgorithm {
  /// The element at (k, K, m) or (k, K, n).
  using Input = std::function<Halide::Expr(const Halide::Expr&, const Halide::Expr&, const Halide::Expr&)>;
  using Start = std::function<Halide::Expr(const Halide::Expr& n, const Halide::Expr& m)>;

  struct Addend {
    Start value;
    Halide::Expr is_given;
  };

  MatmulAlgorithm(Halide::Type type, const Input& lhs, const Input& rhs, const Start& start, int tile_k,
                  const Halide::Expr& steps, const std::optional<Addend>& addend = std::nullopt)
      : k(0, tile_k, 0, steps, "k") {
    sums(n, m) = start(n, m);
    sums(n, m) += widen(type, lhs(k.x, k.y, m)) * widen(type, rhs(k.x, k.y, n));
    if (addend) {
      once = Halide::RDom(0, Halide::cast<int>(addend->is_given), "once");
      sums(n, m) = plus(sums(n, m), addend->value(n, m + once));
    }
    out(n, m) = sums(n, m);
  }

  Halide::Var n{"n"};
  Halide::Var m{"m"};
  Halide::RDom k;
  Halide::RDom once;  // has the one index 0 if the addend is given, and otherwise none
  Halide::Func sums{"sums"};
  Halide::Func out{"out"};
};

/// The start of the sums of a tile whose last vector reaches past its `columns`. There the rhs reads as 0,
/// and 0 times an infinity of the lhs would raise the invalid flag. On x86, which has the masks, a
/// multiply-add raises nothing if its sum is a quiet NaN already. So those lanes start as one: all their bits
/// are set.
inline Halide::Expr with_quiet_padding(const Halide::Expr& start, const Halide::Expr& n,
                                       const Halide::Expr& columns) {
  if (!start.type().is_float()) return start;
  return choose(n < columns, start, Halide::reinterpret(start.type(), bits_of(start).type().max()));
}

}  // namespace tilewright::gen
