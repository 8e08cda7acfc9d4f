// The algebra of sizes, which ScalarPool applies as it builds them, so that equal sizes are the same pointer.
//
// A size is kept as a sum of products, with both in the order in which their parts were first made. That only
// uses laws that hold for integers that wrap, so it is exact for every size.
//
// Comparisons and quotients need more. They use each size's bounds, which rest on one assumption: arithmetic
// on extents stays within +-2^62 if it would stay well within that for small extents. Nothing is assumed of a
// scalar argument, or of an element of a tensor.
#pragma once

#include "program/graph/scalar.h"

namespace tilewright::gen {

// Of a node whose operands have theirs.
Bounds bounds_of(const ScalarNode& node);

// The normal form of an integer operation whose operands are not all constants. Null if it has no other.
Scalar fold_size(ScalarPool& scalars, const ScalarNode& node);

}  // namespace tilewright::gen
