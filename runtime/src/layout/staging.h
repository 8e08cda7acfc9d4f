// Runs a Relayout, through buffers on the stack if it converts its source or streams its result.
//
// Streaming stores are fast only if they fill one cache line after another, which few layouts let a kernel
// do. For the others, the usual kernels make each block in a buffer, padding included, and one more kernel
// streams the whole lines of that to their place.
#pragma once

#include "layout/relayout.h"

namespace tilewright::detail {

/// `converter` is null, or its copies turn the elements of the source into those that `mover` moves. Every
/// store is visible to other threads, as an ordinary one would be, when this returns.
void run_relayout(const Mover& mover, const Mover* converter, const Relayout& relayout,
                  const Context& context);

}  // namespace tilewright::detail
