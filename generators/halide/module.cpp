#include "halide/module.h"

#include <stdexcept>

#include "files/files.h"
#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/riscv_backend.h"
#include "host/open_files.h"

namespace tilewright::gen {
namespace {

using namespace Halide;

/// Halide warns of every f16 conversion that a target has no instruction for, which no user can act on.
struct QuietReporter : CompileTimeErrorReporter {
  QuietReporter() noexcept { set_custom_compile_time_error_reporter(this); }
  void warning(const char* /*message*/) override {}
  [[noreturn]] void error(const char* message) override { throw std::runtime_error(message); }
};

// From the start, since even defining or scheduling a function can fail.
QuietReporter reporter;

thread_local const Module* current_module = nullptr;

}  // namespace

Target halide_target(const Machine& machine) {
  const std::string features = machine.halide_features.empty() ? "" : "-" + machine.halide_features;
  return Target(machine.halide_base + features + "-no_runtime-no_asserts-no_bounds_query");
}

Module make_module(const std::string& name, const Machine& machine,
                   const std::vector<LoweredKernel>& kernels) {
  Module module(name, halide_target(machine));
  // This makes fast-math a property of each instruction rather than of the module, so strict_float holds.
  module.set_any_strict_float(true);
  for (LoweredKernel kernel : kernels) {
    if (root_machine(machine).has(detail::kF16ConversionsOnly)) convert_halves(kernel, Match::optional);
    if (machine.has_relaxed_simd) fuse_relaxed(kernel, Match::optional);
    module.append(ir::Access::function(kernel));
  }
  return module;
}

std::map<OutputFileType, std::string> compile_module(const Module& module,
                                                     const std::vector<OutputFileType>& kinds) {
  std::map<OutputFileType, host::MemoryFile> files;
  std::map<OutputFileType, std::string> paths;
  for (const OutputFileType kind : kinds) paths[kind] = files[kind].path();
  const Halide::Internal::ScopedValue<const Module*> current(current_module, &module);
  module.compile(paths);
  if (module.target().arch == Target::RISCV && !riscv_backend_has_run()) {
    throw std::runtime_error("this build of Halide cannot compile RISC-V code for every vector length");
  }
  std::map<OutputFileType, std::string> contents;
  for (const auto& [kind, path] : paths) contents[kind] = read_file(path, SIZE_MAX);
  return contents;
}

bool current_module_calls(const std::string& name) {
  return current_module != nullptr && ir::calls(*current_module, name);
}

}  // namespace tilewright::gen
