// What reductions and scans compute. A pooling and a depthwise convolution are reductions over a window's
// loops. Halide lists dimensions innermost first.
#pragma once

#include <Halide.h>

#include <functional>
#include <vector>

#include "algorithms/numbers.h"

namespace tilewright::gen {

/// A reduction for each element (x, y) of a result, over loops of these extents, innermost first.
struct ReductionTerms {
  using Exprs = std::vector<Halide::Expr>;

  Halide::Var x{"x"};
  Halide::Var y{"y"};
  Exprs extents;
  Exprs starts;
  /// The next accumulators, given the present ones and a position in each loop.
  std::function<Exprs(const Exprs& accumulators, const Exprs& at)> step;
  /// The result, given the last accumulators.
  std::function<Halide::Expr(const Exprs& accumulators)> finish;

  /// Over `first` and then the loops after the innermost.
  Halide::RDom domain(Halide::Region first) const {
    for (std::size_t d = 1; d < extents.size(); ++d) first.emplace_back(0, extents[d]);
    return Halide::RDom(first);
  }

  /// A position in such a domain.
  Exprs at(const Halide::RDom& r, const Halide::Expr& innermost) const {
    Exprs all = {innermost};
    for (int d = r.dimensions() + 1 - static_cast<int>(extents.size()); d < r.dimensions(); ++d)
      all.emplace_back(r[d]);
    return all;
  }
};

/// Takes the elements one by one, in order.
struct OrderedReduction {
  explicit OrderedReduction(const ReductionTerms& terms)
      : x(terms.x), y(terms.y), r(terms.domain({{0, terms.extents[0]}})) {
    const auto present = [&] {
      return terms.starts.size() == 1 ? ReductionTerms::Exprs{sums(x, y)}
                                      : Halide::Tuple(sums(x, y)).as_vector();
    };
    sums(x, y) = Halide::Tuple(terms.starts);
    ReductionTerms::Exprs next = terms.step(present(), terms.at(r, r[0]));
    // Halide loops only over a domain that is mentioned, and a count mentions none. This test is always true.
    next[0] = choose(r[0] >= 0, next[0], present()[0]);
    sums(x, y) = Halide::Tuple(next);
    out(x, y) = terms.finish(present());
  }

  Halide::Var x;
  Halide::Var y;
  Halide::RDom r;
  Halide::Func sums{"sums"};
  Halide::Func out{"out"};
};

/// For one accumulator whose order does not matter. Element i of the innermost loop goes to chain i mod
/// (lanes * chains), as far as that divides the loop, and the rest go to `lanes` chains. The last `lanes`
/// elements are taken together, less those that were taken before, so nothing past the end is read. A loop
/// that is shorter than that is taken in order. `neutral` leaves a value unchanged when it is joined to it.
struct InterleavedReduction {
  using Join = std::function<Halide::Expr(const Halide::Expr&, const Halide::Expr&)>;

  InterleavedReduction(const ReductionTerms& terms, const Join& join, const Halide::Expr& neutral, int lanes,
                       int chains)
      : x(terms.x), y(terms.y) {
    const Halide::Expr length = terms.extents[0];
    const int width = lanes * chains;
    const auto next = [&](const Halide::Expr& sum, const Halide::RDom& r, const Halide::Expr& index) {
      return terms.step({sum}, terms.at(r, index))[0];
    };

    whole = terms.domain({{0, length / width}});
    wide(lane, x, y) = neutral;
    wide(lane, x, y) = next(wide(lane, x, y), whole, whole[0] * width + lane);

    Halide::Expr joined = wide(lane, x, y);
    for (int chain = 1; chain < chains; ++chain) joined = join(joined, wide(lane + chain * lanes, x, y));
    rest = terms.domain({{0, Halide::select(length < lanes, 0, (length % width + lanes - 1) / lanes)}});
    const Halide::Expr first = length / width * width + rest[0] * lanes;
    const Halide::Expr index = Halide::min(first, length - lanes) + lane;
    narrow(lane, x, y) = joined;
    narrow(lane, x, y) = choose(index >= first, next(narrow(lane, x, y), rest, index), narrow(lane, x, y));

    Halide::Func last = narrow;
    for (int half = lanes / 2; half > 0; half /= 2) {
      Halide::Func& level = halves.emplace_back("half" + std::to_string(half));
      level(lane, x, y) = join(last(lane, x, y), last(lane + half, x, y));
      last = level;
    }
    const Halide::RDom few = terms.domain({{0, Halide::select(length < lanes, length, 0)}});
    total(x, y) = join(terms.starts[0], last(0, x, y));
    total(x, y) = next(total(x, y), few, few[0]);
    out(x, y) = terms.finish({total(x, y)});
  }

  Halide::Var x;
  Halide::Var y;
  Halide::Var lane{"lane"};
  Halide::RDom whole;
  Halide::RDom rest;
  Halide::Func wide{"wide"};
  Halide::Func narrow{"narrow"};
  std::vector<Halide::Func> halves;
  Halide::Func total{"total"};
  Halide::Func out{"out"};
};

/// out(x, y, 0) is first(0), and each later one is next(the one before it, its position).
struct Scan {
  Scan(const Halide::Var& column, const Halide::Var& row, const Halide::Expr& length,
       const std::function<Halide::Expr(const Halide::Expr&)>& first,
       const std::function<Halide::Expr(const Halide::Expr&, const Halide::Expr&)>& next)
      : x(column), y(row), r(1, Halide::max(length - 1, 0)) {
    const Halide::Var i("i");
    out(x, y, i) = first(i);
    out(x, y, r) = next(out(x, y, r - 1), r);
  }

  Halide::Var x;
  Halide::Var y;
  Halide::RDom r;
  Halide::Func out{"out"};
};

}  // namespace tilewright::gen
