// Prints a graph as one MLIR function that mlir-opt accepts and that imports to the same computation.
#pragma once

#include <string>

#include "program/graph/graph.h"

namespace tilewright::gen::mlir {

// Of the graph's checks only the assertions are printed. The rest are implied by the operations that remain.
std::string print_program(const Graph& graph);

// A constant as MLIR writes it, without its type. The text reads back as the same bits.
std::string literal_text(Scalar constant);

}  // namespace tilewright::gen::mlir
