#include "halide/square_product.h"

#include "halide/ir.h"
#include "host/system.h"

namespace tilewright::gen {
namespace {

constexpr const char* kSquareProduct = "tilewright_square_product";

}  // namespace

Halide::Expr square_product(const Halide::Expr& sums, const Halide::Expr& rows, const Halide::Expr& columns) {
  using Halide::Internal::Call;
  return Call::make(sums.type(), kSquareProduct, {sums, rows, columns}, Call::PureExtern);
}

}  // namespace tilewright::gen

// A back end of our own would lose Halide's patterns for Arm, which the other kernels of a module need. So
// this teaches Halide's back end one more instruction. That calls it first for each module, through the
// dynamic linker, which prefers the program's definition.
void Halide::Internal::CodeGen_LLVM::init_module() {
  static const auto halides_own = reinterpret_cast<void (*)(CodeGen_LLVM*)>(
      tilewright::host::library_function("_ZN6Halide8Internal12CodeGen_LLVM11init_moduleEv"));
  halides_own(this);
  if (!target.has_feature(Target::ARMv86a)) return;
  declare_intrin_overload(tilewright::gen::kSquareProduct, Int(32, 4), "llvm.aarch64.neon.smmla.v4i32.v16i8",
                          {Int(32, 4), Int(8, 16), Int(8, 16)});
}
