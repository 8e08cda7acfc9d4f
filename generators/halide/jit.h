// Compiles a Halide module to machine code in this process's memory.
//
// Halide's public JIT takes a pipeline, lowers it itself and links its own runtime. Our modules are lowered
// already and call no runtime, so this uses the layer beneath.
#pragma once

#include <Halide.h>

#include <vector>

namespace tilewright::gen {

/// A handle: the code stays until the last copy goes, and so does the code that it depends on.
class JitCode {
 public:
  /// Holds no code.
  JitCode() = default;
  /// The module's last function is its entry. It may call the entries of `dependencies` by their names.
  explicit JitCode(Halide::Module module, const std::vector<JitCode>& dependencies = {});

  /// The address of the entry, which the caller casts to its type.
  void* entry() const { return code_.main_function(); }

 private:
  Halide::Internal::JITModule code_;
};

}  // namespace tilewright::gen
