// The units move_1, move_2, move_4 and move_8: the kernels that copy, transpose and fill elements of that
// many bytes, and the table that lists them with the rules for walking them.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

std::vector<Unit> move_units();

}  // namespace tilewright::gen
