// Reductions, from which several operators are made. A result has none of the `axes`, which are in order.
#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// `combine` takes the accumulator and an element, or else two accumulators.
Tensor reduced(Call& c, const Operand& source, const Dims& axes, Scalar start, const BinaryFormula& combine);
// These two have the working type of their source.
Tensor sum_of(Call& c, Tensor source, const Dims& axes);
Tensor mean_of(Call& c, const Operand& source, const Dims& axes);
// The same elements, with an extent of 1 at each of the `axes`.
Tensor with_unit_axes(Call& c, Tensor source, const Dims& axes);

// The position of the best element that each result's loops reach, as an int64.
struct Search {
  Operand source;
  IndexingMap map;  // the loops are the result's dimensions, and then those that are searched
  Shape shape;
  Scalar start;     // the worst value there is
  Scalar position;  // an index, in terms of the loops
  // Takes an element, the best one so far and its position, which is `no_position` at first.
  std::function<Expr(Expr, Expr, Expr)> is_better;
  std::int64_t no_position = 0;
};
Tensor position_of_best(Call& c, const Search& search);

}  // namespace tilewright::gen::onnx
