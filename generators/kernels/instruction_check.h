// Proves from the assembly that code compiled with extra features runs on every CPU of its instruction set.
//
// Halide reaches VNNI and BF16 only through its Zen 4 target, which also allows extensions that Cascade Lake
// and Cooper Lake lack. It reaches the f16 conversions that every Arm CPU has only through f16 arithmetic,
// which not all have, and i8mm only through all of Armv8.6. A kernel that uses one of those extras fails the
// build, rather than an app.
#pragma once

#include <string_view>

#include "rules/targets.h"

namespace tilewright::gen {

/// For kernels that convert f16 but never compute in it.
Machine with_f16_conversions(Machine machine);

/// Whether Halide's target for `machine` allows more than the runtime checks for.
bool needs_instruction_check(const Machine& machine);

/// Throws std::runtime_error, naming the instruction, if `assembly` uses one that `isa` does not include.
void check_instructions(std::string_view assembly, Isa isa);

}  // namespace tilewright::gen
