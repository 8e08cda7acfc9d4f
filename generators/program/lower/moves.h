// What the compiler decides about a move. The stock library's rules decide the rest when it runs.
#pragma once

#include "program/lower/steps.h"

namespace tilewright::gen {

// Lets the moves stream that write a result which no later step uses. Gives a pack or an unpack a kernel of
// its own if its tile is static, and the kernels for powers of two would cover that badly.
void schedule_moves(Phase& phase, const Machine& machine);

}  // namespace tilewright::gen
