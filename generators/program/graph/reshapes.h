// Any reshape, as the two kinds that a graph has: a collapse, and then an expansion.
#pragma once

#include "program/graph/graph.h"

namespace tilewright::gen {

using AddNode = std::function<Tensor(Node)>;

// `source` in a shape that has as many elements. It merges as few dimensions as the sizes are known to allow,
// since only merging can need a copy.
Tensor reshape_to(ScalarPool& scalars, const AddNode& add, Tensor source, const Shape& shape,
                  const Origin& origin);

// How many nodes that takes.
int reshapes_between(ScalarPool& scalars, const Shape& from, const Shape& to);

// Whether a node is a reshape to a lower rank.
bool collapses(const Node& node);

// The dimensions whose extents are not known to be 1.
Dims long_dims(const Shape& shape);

}  // namespace tilewright::gen
