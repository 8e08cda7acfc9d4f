// Replaces Halide 21's RISC-V backend, which refuses CPUs without vectors and compiles RVV for exactly one
// vector length. This one hands LLVM vectors of fixed size. LLVM then sets the length for each instruction,
// so the code is right on every CPU whose registers are long enough; without the V extension, LLVM splits the
// vectors into scalars.
#include "halide/riscv_backend.h"

#include <atomic>

#include "halide/backend.h"

namespace tilewright::gen {
namespace {

std::atomic<int> backends_made{0};

/// A float rounded toward zero, as an integer of its width, by shifting its significand.
Halide::Expr truncated(const Halide::Expr& x) {
  const int width = x.type().bits();
  const int fraction = width == 32 ? 23 : 52;
  const int bias = width == 32 ? 127 : 1023;
  const Halide::Type whole = x.type().with_code(Halide::Type::Int);
  const Halide::Expr bits = Halide::reinterpret(whole.with_code(Halide::Type::UInt), x);
  const Halide::Expr exponent = bits << 1 >> (fraction + 1);
  const Halide::Expr significand = bits << (width - 1 - fraction) | Halide::Internal::make_one(bits.type())
                                                                        << (width - 1);
  const Halide::Expr size =
      Halide::select(exponent < bias, 0, significand >> ((bias + width - 1 - exponent) & (width - 1)));
  return Halide::reinterpret(whole, Halide::select(bits >> (width - 1) == 0, size, 0 - size));
}

class FixedVectorRiscV final : public ir::Backend {
 public:
  explicit FixedVectorRiscV(const Halide::Target& chosen) : ir::Backend(chosen) { ++backends_made; }

 private:
  using ir::Backend::visit;

  /// Avoids vfcvt.rtz, on which qemu 7.2 crashes, so that kernels can be tested with Debian 12's emulator.
  void visit(const Halide::Internal::Cast* cast) override {
    const Halide::Type from = cast->value.type();
    if (from.is_scalar() || !from.is_float() || !cast->type.is_int_or_uint() || cast->type.is_bool()) {
      return ir::Backend::visit(cast);
    }
    const Halide::Type wide = Halide::Float(std::max({32, from.bits(), cast->type.bits()}), from.lanes());
    value = codegen(common_subexpression_elimination(
        Halide::cast(cast->type, truncated(Halide::cast(wide, cast->value)))));
  }

  std::string mcpu_target() const override { return ""; }
  std::string mcpu_tune() const override { return ""; }
  std::string mabi() const override { return "lp64d"; }
  bool use_soft_float_abi() const override { return false; }

  /// RV64GC, as Linux distributions require.
  std::string mattrs() const override {
    return std::string("+m,+a,+f,+d,+c") +
           (target.has_feature(Halide::Target::RVV) ? ",+v,+zvl" + std::to_string(least_bits()) + "b" : "");
  }

  /// A group of eight registers. Halide would slice anything wider, and joining slices costs instructions.
  int native_vector_bits() const override { return 8 * least_bits(); }

  /// Of a register. The V extension promises 128.
  int least_bits() const { return std::max(target.vector_bits, 128); }
};

}  // namespace

bool riscv_backend_has_run() { return backends_made > 0; }

}  // namespace tilewright::gen

// Halide offers no way to register a backend. Its library calls this function through the dynamic linker,
// which prefers the program's definition.
std::unique_ptr<tilewright::gen::ir::Backend> Halide::Internal::new_CodeGen_RISCV(const Target& target) {
  return std::make_unique<tilewright::gen::FixedVectorRiscV>(target);
}
