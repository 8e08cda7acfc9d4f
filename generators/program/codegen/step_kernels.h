// The kernels that a program has besides the stock library's kinds.
#pragma once

#include "kernels/matmul_kernels.h"
#include "program/lower/plan_writer.h"

namespace tilewright::gen {

// These take the arguments of contract/map_arguments.h.
KernelRecipe map_kernel(const MapStep& step, const Machine& machine);
KernelRecipe reduction_kernel(const MapStep& step, const Machine& machine);
KernelRecipe epilogue_kernel(const MatmulStep& step, const Machine& machine);

// The whole of a step that has a DirectWalk, as contract/plan.h describes a KernelStep; or nothing if the
// step cannot be one kernel. With `places` it has those built in, which must be constants. With a count of
// `tensors`, it also takes their addresses, as tilewright_selected::kernel does.
std::optional<KernelRecipe> direct_kernel(const MatmulStep& step, const BufferPlaces* places,
                                          int tensors = 0);

}  // namespace tilewright::gen
