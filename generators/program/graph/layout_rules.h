// Applies the runtime's rules for pad, pack and unpack to shapes that may be only partly known.
#pragma once

#include <string>

#include "program/graph/graph.h"

namespace tilewright::gen {

// Why a pad, pack or unpack check must fail whatever its unknown sizes are; or nothing.
std::string layout_fault(const Check& check);

}  // namespace tilewright::gen
