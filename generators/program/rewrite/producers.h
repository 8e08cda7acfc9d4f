// Looks back from a tensor through the maps that made it, to see it as one expression of their inputs.
//
// Importers write each small step as an operation of its own, with casts and reshapes between them. So a
// pattern of arithmetic shows only once those are put together.
#pragma once

#include "program/graph/loop_nest.h"
#include "program/rewrite/rewriter.h"

namespace tilewright::gen {

struct Expression {
  std::vector<Indexed> inputs;  // all over the same loops
  Scalar body;
};

// `operand`, with each map that `enters` accepts replaced by its body, until the expression is a few dozen
// operations long.
Expression expression_of(Rewriter& rewriter, const Indexed& operand,
                         const std::function<bool(const Node&)>& enters);

}  // namespace tilewright::gen
