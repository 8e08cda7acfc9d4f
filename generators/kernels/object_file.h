// Compiles a module of kernels to a position-independent object file, but only if all of its instructions
// belong to the machine. Both functions throw std::runtime_error otherwise.
#pragma once

#include <Halide.h>

#include <filesystem>
#include <string>

#include "rules/targets.h"

namespace tilewright::gen {

/// The file's bytes.
std::string compile_object(const Halide::Module& module, const Machine& machine);

/// The file appears whole or not at all.
void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path);

}  // namespace tilewright::gen
