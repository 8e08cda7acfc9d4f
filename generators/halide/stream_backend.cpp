#include "halide/stream_backend.h"

#include "halide/backend.h"
#include "halide/module.h"
#include "host/system.h"

namespace tilewright::gen {

const char* const kStreamingStore = "tilewright_streaming_store";

namespace {

using Halide::Target;
using Halide::Internal::Call;

class StreamBackend final : public ir::Backend {
 public:
  explicit StreamBackend(const Target& chosen) : ir::Backend(chosen) {}

 private:
  using ir::Backend::visit;

  /// Halide reads its own bitcode again before it writes an object. LLVM then replaces this retired intrinsic
  /// by a store that is marked as non-temporal, whatever the vector's width and whatever the target.
  void visit(const Call* call) override {
    if (call->name != kStreamingStore) return ir::Backend::visit(call);
    simple_call_intrin("llvm.x86.avx.movnt.dq.256", {codegen(call->args[0]), codegen(call->args[1])}, void_t);
    value = codegen(Halide::Expr(0));
  }

  std::string mcpu_target() const override {
    if (target.arch != Target::X86) return "";
    return target.has_feature(Target::AVX512_Skylake) ? "skylake-avx512"
           : target.has_feature(Target::AVX2)         ? "haswell"
                                                      : "x86-64";
  }
  std::string mcpu_tune() const override { return mcpu_target(); }
  std::string mattrs() const override { return ""; }
  bool use_soft_float_abi() const override { return false; }
  int native_vector_bits() const override { return 512; }
};

/// `symbol` is Halide's own function for the target, which the ones below hide.
std::unique_ptr<ir::Backend> new_backend(const Target& target, const char* symbol) {
  if (current_module_calls(kStreamingStore)) return std::make_unique<StreamBackend>(target);
  return reinterpret_cast<decltype(&Halide::Internal::new_CodeGen_X86)>(host::library_function(symbol))(
      target);
}

}  // namespace
}  // namespace tilewright::gen

// As in riscv_backend.cpp, the dynamic linker prefers these to the library's definitions.
std::unique_ptr<tilewright::gen::ir::Backend> Halide::Internal::new_CodeGen_X86(const Target& target) {
  return tilewright::gen::new_backend(target, "_ZN6Halide8Internal15new_CodeGen_X86ERKNS_6TargetE");
}

std::unique_ptr<tilewright::gen::ir::Backend> Halide::Internal::new_CodeGen_ARM(const Target& target) {
  return tilewright::gen::new_backend(target, "_ZN6Halide8Internal15new_CodeGen_ARMERKNS_6TargetE");
}
