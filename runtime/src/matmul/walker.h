// Walks a contraction: pieces for the threads, cache blocks in a piece, and tiles in a block.
//
// Threads split the batch, m and n, on tile boundaries, and never k. With a prepacked rhs, a block of k
// resumes from the stored sums, so that each element is one chain of multiply-adds in ascending k. With any
// other, contract/chains.h says how a long sum is cut.
#pragma once

#include "contract/blocking.h"
#include "tilewright/context.h"

namespace tilewright::detail {

/// `workspace` holds blocking.workspace_bytes, from a cache line boundary. The context supplies only the
/// threads.
void walk(const Contraction& contraction, const Strategy& strategy, const Blocking& blocking,
          const Context& context, std::byte* workspace);

}  // namespace tilewright::detail
