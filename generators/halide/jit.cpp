#include "halide/jit.h"

// Halide's JIT first compiles Halide's whole runtime, which takes most of a second and which no kernel uses.
// The dynamic linker prefers this definition to the library's own.
std::vector<Halide::Internal::JITModule> Halide::Internal::JITSharedRuntime::get(llvm::Module*, const Target&,
                                                                                 bool) {
  return {};
}

namespace tilewright::gen {

JitCode::JitCode(Halide::Module module, const std::vector<JitCode>& dependencies) {
  std::vector<Halide::Internal::JITModule> others;
  others.reserve(dependencies.size());
  for (const JitCode& dependency : dependencies) others.push_back(dependency.code_);
  // Halide looks up the entry's wrapper that takes an array of arguments, although nothing here calls it.
  module.functions().back().linkage = Halide::LinkageType::ExternalPlusArgv;
  code_ = Halide::Internal::JITModule(module, module.functions().back(), others);
}

}  // namespace tilewright::gen
