// What to tell a user whose program cannot be parsed, so that one try shows all that stands in the way.
#pragma once

#include <string>

#include "program/mlir/text/outline.h"

namespace tilewright::gen::mlir {

// Lines that list the unsupported operations of `entry` and of all that it calls, each with a line break in
// front. For a program in the Torch dialect, they say how to lower it instead. There may be none.
std::string unsupported_notes(const Outline& file, const FunctionEntry& entry);

}  // namespace tilewright::gen::mlir
