// The back end for WebAssembly with the multiply-add of relaxed SIMD, which Halide 21 cannot turn on.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// A call of this name is a * b + c.
inline constexpr const char* kRelaxedMultiplyAdd = "tilewright_relaxed_multiply_add";

/// While this lives, this thread compiles with that back end, if the module has such a call.
class RelaxedBackendScope {
 public:
  explicit RelaxedBackendScope(const Halide::Module& module);
  RelaxedBackendScope(const RelaxedBackendScope&) = delete;
  RelaxedBackendScope& operator=(const RelaxedBackendScope&) = delete;
  ~RelaxedBackendScope();
};

}  // namespace tilewright::gen
