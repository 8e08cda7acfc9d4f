// The units matmul_TYPE: the kernels for one type of rhs, and the table that lists them with their rules.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

std::vector<Unit> matmul_units();

}  // namespace tilewright::gen
