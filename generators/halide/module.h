// Gathers lowered kernels into a Halide module for one machine, and compiles it.
#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <vector>

#include "halide/lowered_kernel.h"
#include "rules/targets.h"

namespace tilewright::gen {

/// With no Halide runtime, assertions or bounds queries: the C++ runtime has made every check.
Halide::Target halide_target(const Machine& machine);

/// One module for an object file, for the JIT or for reading. Each kernel gets its own section.
Halide::Module make_module(const std::string& name, const Machine& machine,
                           const std::vector<LoweredKernel>& kernels);

/// The bytes of each of those kinds of file, from one run of the compiler. Throws std::runtime_error if
/// Halide did not take our back end for a target that has one.
std::map<Halide::OutputFileType, std::string> compile_module(
    const Halide::Module& module, const std::vector<Halide::OutputFileType>& kinds);

/// Whether this thread is in compile_module, with a module that has a call of that name. Halide tells a new
/// back end only the target, so ours ask this to learn whether they are needed.
bool current_module_calls(const std::string& name);

}  // namespace tilewright::gen
