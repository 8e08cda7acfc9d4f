// Broadcasting as NumPy does it: shapes are aligned at their ends, and an extent of 1 stretches.
//
// An extent that is dynamic may turn out to be 1. If two such extents meet, each operand is read through a
// slice whose stride is 0 or 1, and the result's extent is a new expression. That hides from every later pass
// that two tensors have the same shape, so two cases that transformers are full of ask for more than ONNX
// does:
//   - min(n, c) with a constant c > 1 must equal n. It comes from cutting a table of positions to n tokens.
//   - A product does not stretch to fit an operand that is itself broadcast, such as an attention mask.
#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// The extent to which both stretch. `stretch` checks that they can.
Scalar common_extent(Call& c, Scalar a, Scalar b);
Shape common_shape(Call& c, Shape a, Shape b);

// Reads `source` with dimension d indexed by loop map[d], whose extent is in `loops`.
Read stretch(Call& c, const Operand& source, const IndexingMap& map, const Shape& loops);
// Reads `source` at each position of `shape`.
Read stretch(Call& c, const Operand& source, const Shape& shape);

// A map over the shape to which all of `operands` stretch. It is unsigned if its formula's result is.
Operand elementwise(Call& c, const std::vector<Operand>& operands,
                    const std::function<Expr(const Exprs&)>& formula);
// The same over the shape of the first, to which the others must stretch.
Operand elementwise_onto(Call& c, const std::vector<Operand>& operands,
                         const std::function<Expr(const Exprs&)>& formula);

}  // namespace tilewright::gen::onnx
