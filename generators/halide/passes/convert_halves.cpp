#include "halide/arm_instructions.h"
#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class ConvertHalves : public ir::Pass {
 public:
  ConvertHalves() : Pass("convert_halves", "conversion of f16") {}

 private:
  using Pass::visit;

  Expr visit(const Cast* cast) override {
    const int lanes = cast->type.lanes();
    if (cast->value.type() == Float(16, lanes)) {
      matched();
      return Halide::cast(cast->type, f32_from_half_bits(reinterpret(UInt(16, lanes), mutate(cast->value))));
    }
    if (cast->type != Float(16, lanes) || cast->value.type() != Float(32, lanes)) return Pass::visit(cast);
    matched();
    return reinterpret(cast->type, half_bits_from_f32(mutate(cast->value)));
  }

  /// Halide has folded the conversions of both operands into calls such as widening_mul.
  Expr visit(const Call* call) override {
    const bool widens = call->is_intrinsic({Call::widening_add, Call::widening_sub, Call::widening_mul}) &&
                        call->args[0].type().element_of() == Float(16);
    return widens ? mutate(lower_intrinsic(call)) : Pass::visit(call);
  }
};

}  // namespace

void convert_halves(LoweredKernel& kernel, Match match) { ConvertHalves().run(kernel, match); }

}  // namespace tilewright::gen
