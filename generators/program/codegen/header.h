// The C and C++ header of a compiled library.
#pragma once

#include "program/codegen/names.h"
#include "program/lower/steps.h"

namespace tilewright::gen {

std::string library_header(const LibraryNames& names, const Graph& graph, const LoweredProgram& steps,
                           const std::vector<Machine>& machines);

}  // namespace tilewright::gen
