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
};

}  // namespace

void multiply_byte_pairs(LoweredKernel& kernel) { MultiplyBytePairs().run(kernel); }

}  // namespace tilewright::gen
