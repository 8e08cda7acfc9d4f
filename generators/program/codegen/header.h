// The C and C++ header of a compiled library.
#pragma once

#include "program/codegen/names.h"
#include "program/lower/steps.h"

namespace tilewright::gen {

// `weights_bytes` is the size of the tensor in the library's weights file, if it has one.
std::string library_header(const LibraryNames& names, const Graph& graph, const LoweredProgram& steps,
                           const std::vector<Machine>& machines, std::optional<std::int64_t> weights_bytes);

}  // namespace tilewright::gen
