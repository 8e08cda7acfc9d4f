#include "halide/relaxed_backend.h"

#include "halide/backend.h"
#include "halide/module.h"
#include "host/system.h"

namespace tilewright::gen {

const char* const kRelaxedMultiplyAdd = "tilewright_relaxed_multiply_add";

namespace {

using Halide::Expr;
using Halide::Internal::Call;
using Halide::Internal::VectorReduce;

constexpr const char* kPairProducts = "tilewright_pair_products";

class RelaxedBackend final : public ir::Backend {
 public:
  explicit RelaxedBackend(const Halide::Target& chosen) : ir::Backend(chosen) {}

 private:
  /// Halide cuts a call of any width into these.
  void init_module() override {
    ir::Backend::init_module();
    const Halide::Type f32 = Halide::Float(32, 4), f64 = Halide::Float(64, 2), i16 = Halide::Int(16, 8);
    declare_intrin_overload(kRelaxedMultiplyAdd, f32, "llvm.wasm.relaxed.madd.v4f32", {f32, f32, f32});
    declare_intrin_overload(kRelaxedMultiplyAdd, f64, "llvm.wasm.relaxed.madd.v2f64", {f64, f64, f64});
    declare_intrin_overload(kPairProducts, Halide::Int(32, 4), "llvm.wasm.dot", {i16, i16});
  }

  /// Of the patterns in Halide's own back end, integer products depend on this one: i32x4.dot_i16x8_s.
  void codegen_vector_reduce(const VectorReduce* sum, const Expr& start) override {
    const Call* products = Call::as_intrinsic(sum->value, {Call::widening_mul});
    const auto is_paired = [&](const Expr& x) { return x.type() == Halide::Int(16, 2 * sum->type.lanes()); };
    if (sum->op != VectorReduce::Add || sum->type.is_scalar() || products == nullptr ||
        !std::ranges::all_of(products->args, is_paired))
      return ir::Backend::codegen_vector_reduce(sum, start);
    const Expr pairs = Call::make(sum->type, kPairProducts, products->args, Call::PureExtern);
    value = codegen(start.defined() ? start + pairs : pairs);
  }

  std::string mcpu_target() const override { return ""; }
  std::string mcpu_tune() const override { return ""; }
  std::string mattrs() const override { return "+sign-ext,+nontrapping-fptoint,+simd128,+relaxed-simd"; }
  bool use_soft_float_abi() const override { return false; }
  bool use_pic() const override { return false; }
  int native_vector_bits() const override { return 128; }
};

}  // namespace
}  // namespace tilewright::gen

// As in riscv_backend.cpp, the dynamic linker prefers this to the library's definition.
std::unique_ptr<tilewright::gen::ir::Backend> Halide::Internal::new_CodeGen_WebAssembly(
    const Target& target) {
  using namespace tilewright::gen;
  if (current_module_calls(kRelaxedMultiplyAdd)) return std::make_unique<RelaxedBackend>(target);
  static const auto halides_own = reinterpret_cast<decltype(&new_CodeGen_WebAssembly)>(
      tilewright::host::library_function("_ZN6Halide8Internal23new_CodeGen_WebAssemblyERKNS_6TargetE"));
  return halides_own(target);
}
