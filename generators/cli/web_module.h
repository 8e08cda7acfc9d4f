// What `compile --module` adds: a WebAssembly module with the runtime inside, and its JavaScript side.
#pragma once

#include <map>
#include <string>

#include "program/codegen/archive.h"
#include "program/graph/graph.h"

namespace tilewright::cli {

/// The bytes of each file, by its name. `archive` is the program's, and `compiler` is as --cxx gives it.
/// Throws InputError and std::runtime_error.
std::map<std::string, std::string> web_module(const std::string& name, const gen::Graph& graph,
                                              gen::Archive& archive, const std::string& target,
                                              const std::string& compiler);

}  // namespace tilewright::cli
