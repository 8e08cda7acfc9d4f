// Computes the bytes of a node whose inputs are constants. These loops run over whole weights.
//
// Each function gives nothing if a size is not static, or if the node does not agree with its inputs' shapes,
// which means that one of the graph's checks is going to fail. The caller limits the size of the result.
#pragma once

#include <optional>
#include <string>

#include "program/graph/evaluate.h"
#include "program/graph/graph.h"

namespace tilewright::gen {

// Whether it is a constant, is empty, or is filled with a constant.
bool has_known_elements(Tensor tensor);

// Of a slice, an insert or a concatenation.
std::optional<std::string> moved_bytes(const Node& node);
// Of a map. It also gives nothing if an element is undefined, or cannot be computed with `fidelity`.
std::optional<std::string> mapped_bytes(const Node& node, Fidelity fidelity);

Node make_constant(std::string bytes, Element type, Shape shape, Origin origin);
// The elements of a static shape. Anything above kMaxElements counts as that, and so does any other shape.
std::int64_t count_elements(const Shape& shape);

}  // namespace tilewright::gen
