// The MLIR reader: turns text into a verified graph.
#pragma once

#include <string>
#include <string_view>

#include "program/graph/graph.h"

namespace tilewright::gen::mlir {

// Imports the function `name`, or with no name the only public one, with every call inlined. `path` is only
// for messages. Throws InputError.
Graph import_program(std::string path, std::string text, std::string_view name = {});

}  // namespace tilewright::gen::mlir
