// The order in which a graph's nodes are built.
#pragma once

#include "program/onnx/import/places.h"

namespace tilewright::gen::onnx {

// The nodes that the graph's outputs need, each after all that it reads, and otherwise in the file's order.
// `is_outer` says whether an enclosing graph defines a name. Refuses a cycle, and a name that is defined
// twice or not at all.
std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, Places& places,
                                           const std::function<bool(std::string_view)>& is_outer);

}  // namespace tilewright::gen::onnx
