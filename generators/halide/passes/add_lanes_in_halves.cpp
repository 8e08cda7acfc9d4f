#include "halide/exact.h"
#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class AddLanesInHalves : public ir::Pass {
 public:
  AddLanesInHalves() : Pass("add_lanes_in_halves", "sum of a float vector's lanes") {}

 private:
  using Pass::visit;

  Expr visit(const VectorReduce* reduce) override {
    if (reduce->op != VectorReduce::Add || !reduce->type.is_float() || !reduce->type.is_scalar())
      return Pass::visit(reduce);
    matched();
    Expr sum = reduce->value;
    for (int half = sum.type().lanes() / 2; sum.type().lanes() % 2 == 0; half /= 2)
      sum = plus(Shuffle::make_slice(sum, 0, 1, half), Shuffle::make_slice(sum, half, 1, half));
    return sum.type().is_scalar() ? sum : VectorReduce::make(reduce->op, sum, 1);
  }
};

}  // namespace

void add_lanes_in_halves(LoweredKernel& kernel, Match match) { AddLanesInHalves().run(kernel, match); }

}  // namespace tilewright::gen
