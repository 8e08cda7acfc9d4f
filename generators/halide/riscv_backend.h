// Our own RISC-V backend for Halide, whose code runs at every vector length and without vectors.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// False after compiling for RISC-V means that this build of Halide kept its own backend.
bool riscv_backend_has_run();

}  // namespace tilewright::gen
