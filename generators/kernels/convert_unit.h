// The copies that convert between f32, f16 and bf16, with a MoveTable for each pair of types.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

Unit convert_unit();

}  // namespace tilewright::gen
