#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class MultiplyBytePairs : public ir::Pass {
 public:
  MultiplyBytePairs() : Pass("multiply_byte_pairs", "sum of two products of bytes") {}

 private:
  using Pass::visit;

  Expr visit(const VectorReduce* sum) override {
    const int lanes = sum->type.lanes();
    if (sum->op != VectorReduce::Add || sum->value.type() != Int(16, 2 * lanes)) return Pass::visit(sum);
    matched();
    // The instruction saturates, so that is the only form in which Halide selects it.
    return VectorReduce::make(VectorReduce::SaturatingAdd, sum->value, lanes);
  }

  /// LLVM would gather each chain of additions at its end, and spill the operands that wait for it. So each
  /// sum is ORed with a zero that LLVM can tell only later, and which then costs no instruction.
  Stmt visit(const Store* store) override {
    const Stmt same = Pass::visit(store);
    if (store->value.type().element_of() != Int(16) || !store->value.as<Sub>()) return same;
    const Expr late_zero =
        cast<std::int16_t>(!call_function(Bool(), "llvm.experimental.widenable.condition", {}));
    return ir::store({store->name}, store->index, same.as<Store>()->value | late_zero);
  }
};

}  // namespace

void multiply_byte_pairs(LoweredKernel& kernel) { MultiplyBytePairs().run(kernel); }

}  // namespace tilewright::gen
