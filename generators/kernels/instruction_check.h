// Proves from the assembly that code compiled with extra features runs on every CPU of its instruction set.
//
// Halide reaches VNNI and BF16 only through its Zen 4 target, which also allows extensions that Cascade Lake
// and Cooper Lake lack. It reaches i8mm only through all of Armv8.6, which brings f16 arithmetic too. A
// kernel that uses one of those extras fails the build, rather than an app.
#pragma once

#include <string_view>

#include "rules/targets.h"

namespace tilewright::gen {

/// Throws std::runtime_error, naming the instruction, if `assembly` uses one that `isa` does not include.
void check_instructions(std::string_view assembly, Isa isa);

}  // namespace tilewright::gen
