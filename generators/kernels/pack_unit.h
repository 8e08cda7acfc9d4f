// The kernels that pack block-quantized weights, and that quantize floats, with a BlockPacker for each
// format.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

/// One for each format, such as pack_q4_0. They have kernels only for the first of their machines.
std::vector<Unit> pack_units();

}  // namespace tilewright::gen
