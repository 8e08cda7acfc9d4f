// The units move_1, move_2, move_4 and move_8: the kernels that copy, transpose and fill elements of that
// many bytes, and the tables that list them with the rules for walking them. Those tables also list the
// kernels of odd_tiles_N, streamed_N and stream. The unit convert has the copies between float types.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

std::vector<Unit> move_units();

}  // namespace tilewright::gen
