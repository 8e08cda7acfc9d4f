// What a matmul computes. Halide lists dimensions innermost first.
#pragma once

#include <Halide.h>

#include <functional>

#include "algorithms/numbers.h"

namespace tilewright::gen {

/// out[m, n] = start[m, n] + the sum over K and k of lhs[m, K, k] * rhs[K, k, n], where K counts tiles of k.
struct MatmulAlgorithm {
  /// The element at (k, K, m) or (k, K, n).
  using Input = std::function<Halide::Expr(const Halide::Expr&, const Halide::Expr&, const Halide::Expr&)>;
  using Start = std::function<Halide::Expr(const Halide::Expr& n, const Halide::Expr& m)>;

  MatmulAlgorithm(Halide::Type type, const Input& lhs, const Input& rhs, const Start& start, int tile_k,
                  const Halide::Expr& steps)
      : k(0, tile_k, 0, steps, "k") {
    sums(n, m) = start(n, m);
    sums(n, m) += widen(type, lhs(k.x, k.y, m)) * widen(type, rhs(k.x, k.y, n));
    out(n, m) = sums(n, m);
  }

  Halide::Var n{"n"};
  Halide::Var m{"m"};
  Halide::RDom k;
  Halide::Func sums{"sums"};
  Halide::Func out{"out"};
};

}  // namespace tilewright::gen
