#include "halide/arm_instructions.h"

#include "host/system.h"

namespace tilewright::gen {
namespace {

using Halide::Internal::Call;

constexpr const char* kSquareProduct = "tilewright_square_product";
constexpr const char* kWidenHalf = "tilewright_widen_half";
constexpr const char* kNarrowToHalf = "tilewright_narrow_to_half";

}  // namespace

Halide::Expr square_product(const Halide::Expr& sums, const Halide::Expr& rows, const Halide::Expr& columns) {
  return Call::make(sums.type(), kSquareProduct, {sums, rows, columns}, Call::PureExtern);
}

Halide::Expr f32_from_half_bits(const Halide::Expr& bits) {
  return Call::make(Halide::Float(32, bits.type().lanes()), kWidenHalf, {bits}, Call::PureExtern);
}

Halide::Expr half_bits_from_f32(const Halide::Expr& x) {
  return Call::make(Halide::UInt(16, x.type().lanes()), kNarrowToHalf, {x}, Call::PureExtern);
}

}  // namespace tilewright::gen

// A back end of our own would lose Halide's patterns for Arm, which the other kernels of a module need. So
// this teaches Halide's back end these instructions. That calls it first for each module, through the
// dynamic linker, which prefers the program's definition.
void Halide::Internal::CodeGen_LLVM::init_module() {
  static const auto halides_own = reinterpret_cast<void (*)(CodeGen_LLVM*)>(
      tilewright::host::library_function("_ZN6Halide8Internal12CodeGen_LLVM11init_moduleEv"));
  halides_own(this);
  if (target.arch != Target::ARM) return;
  declare_intrin_overload(tilewright::gen::kWidenHalf, Float(32, 4), "llvm.aarch64.neon.vcvthf2fp",
                          {UInt(16, 4)});
  declare_intrin_overload(tilewright::gen::kNarrowToHalf, UInt(16, 4), "llvm.aarch64.neon.vcvtfp2hf",
                          {Float(32, 4)});
  declare_intrin_overload(tilewright::gen::kWidenHalf, Float(32), "llvm.convert.from.fp16.f32", {UInt(16)});
  declare_intrin_overload(tilewright::gen::kNarrowToHalf, UInt(16), "llvm.convert.to.fp16.f32", {Float(32)});
  if (!target.has_feature(Target::ARMv86a)) return;
  declare_intrin_overload(tilewright::gen::kSquareProduct, Int(32, 4), "llvm.aarch64.neon.smmla.v4i32.v16i8",
                          {Int(32, 4), Int(8, 16), Int(8, 16)});
}
