// Cuts a long elementwise body into several kernels.
//
// Halide and LLVM take more than twice as long over an expression that is twice as long, so one kernel for a
// few hundred functions would take minutes. Short kernels take time in proportion, and equal ones are
// compiled once. The price is a buffer for each value that passes from one to another.
#pragma once

#include "program/lower/binding_times.h"

namespace tilewright::gen {

// About how much code a body makes, where an addition is 1.
int weight_of(Scalar body);

// The most that stays one kernel, which then compiles in about a second.
inline constexpr int kMostKernelWeight = 512;
// The most that is repeated for every register of a direct kernel's tile.
inline constexpr int kMostDirectWeight = 80;
// The most that a reduction repeats for each of several rows and each tap of a window.
inline constexpr int kMostRepeatedStepWeight = 16;

// Maps that together compute `map`, each after those that it reads. The last stands for `map`, and has all of
// its inputs before any others. None if the body is short enough, or is past the limit.
std::vector<Tensor> cut_long_body(Graph& graph, BindingTimes& times, const Node& map);

}  // namespace tilewright::gen
