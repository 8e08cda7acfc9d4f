// The C and C++ header of a compiled library.
#pragma once

#include "program/lower/steps.h"

namespace tilewright::gen {

// The library's name and the function's, as one C identifier.
std::string symbol_prefix(std::string_view name, const Graph& graph);

std::string library_header(std::string_view name, const Graph& graph, const LoweredProgram& steps,
                           const std::vector<Machine>& machines);

}  // namespace tilewright::gen
