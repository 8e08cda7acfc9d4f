// The back end for WebAssembly with the multiply-add of relaxed SIMD, which Halide 21 cannot turn on.
#pragma once

namespace tilewright::gen {

/// A call of this name is a * b + c. A module that has one gets this back end, and a program that
/// uses the name links it.
extern const char* const kRelaxedMultiplyAdd;

}  // namespace tilewright::gen
