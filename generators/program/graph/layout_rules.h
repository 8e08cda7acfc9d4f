// Applies the runtime's rules for pad, pack, unpack and transpose to shapes that may be only partly known.
//
// Each function says why its operation must fail whatever the unknown sizes are, or returns nothing.
#pragma once

#include <string>

#include "program/graph/graph.h"

namespace tilewright::gen {

// These three need no result shape. Once one has passed, the result's shape can be inferred.
std::string amounts_fault(const Shape& source, const Shape& low, const Shape& high);
std::string tiling_fault(const Shape& source, const Tiling& tiling, const Shape& tiles);
std::string transpose_fault(const Shape& source, const Dims& permutation);

// For a pad, pack or unpack check, which has the shapes on both sides.
std::string layout_fault(const Check& check);

}  // namespace tilewright::gen
