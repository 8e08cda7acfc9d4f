// Cuts one call of a tile kernel into several, where its k is more than one chain.
#pragma once

#include "contract/matmul_arguments.h"

namespace tilewright::detail {

/// The calls have at most `chain_steps` each. They read memory in the same order as a single one would, so a
/// deep block loses no speed. `burst` matters only to a call that prefetches once in each.
void call_in_chains(Kernel kernel, const TileArguments& whole, int64_t chain_steps, int burst, int lhs_bytes,
                    int rhs_bytes);

}  // namespace tilewright::detail
