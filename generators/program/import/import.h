// Turns MLIR text into a verified graph.
#pragma once

#include <memory>
#include <string_view>

#include "program/graph/graph.h"

namespace tilewright::gen {

// Imports the function `name`, or with no name the only public one, with every call inlined. Throws
// InputError.
Graph import_program(std::shared_ptr<const Source> source, std::string_view name = {});

}  // namespace tilewright::gen
