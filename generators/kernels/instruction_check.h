// Proves from the assembly that code compiled as Zen 4 runs on every CPU of a narrower instruction set.
//
// Halide reaches VNNI and BF16 only through its Zen 4 target, which also allows extensions that Cascade Lake
// and Cooper Lake lack. A kernel that uses one of them fails the build, rather than an app.
#pragma once

#include <string_view>

#include "scheduling/targets.h"

namespace tilewright::gen {

/// Whether Halide's target for `isa` allows more than the runtime checks for.
bool needs_instruction_check(Isa isa);

/// Throws std::runtime_error, naming the instruction, if `assembly` uses one that `isa` does not include.
void check_instructions(std::string_view assembly, Isa isa);

}  // namespace tilewright::gen
