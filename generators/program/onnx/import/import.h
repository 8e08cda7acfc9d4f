// The ONNX reader. docs/onnx.md says what it accepts.
//
//   file/       the file's messages as plain structs, and the elements of its tensors
//   import/     names, the order of nodes, the graph's inputs and outputs, and what is unsupported
//   operators/  a table with a row for each operator, and the function that builds it
#pragma once

#include "program/graph/graph.h"
#include "program/read_options.h"

namespace tilewright::gen::onnx {

// The graph keeps nothing of `bytes`. External data is looked for beside `path`. Throws InputError.
Graph import_model(const std::string& path, std::string_view bytes, const ReadOptions& options = {});

}  // namespace tilewright::gen::onnx
