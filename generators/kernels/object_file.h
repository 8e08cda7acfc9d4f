// Compiles a module of kernels to machine code.
#pragma once

#include <Halide.h>

#include <filesystem>

#include "rules/targets.h"

namespace tilewright::gen {

/// Writes a position-independent object file, but only if its instructions all belong to the machine.
void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path);

/// The same, straight into `object`, which it leaves written even if it throws. It may write `assembly` too.
void compile_object(const Halide::Module& module, const Machine& machine, const std::string& object,
                    const std::string& assembly);

}  // namespace tilewright::gen
