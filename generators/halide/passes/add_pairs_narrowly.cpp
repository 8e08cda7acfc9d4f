#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class AddPairsNarrowly : public ir::Pass {
 public:
  AddPairsNarrowly() : Pass("add_pairs_narrowly", "sum of four products of bytes") {}

 private:
  using Pass::visit;

  Expr visit(const VectorReduce* sum) override {
    const int lanes = sum->type.lanes();
    const bool adds_four = sum->op == VectorReduce::Add && sum->value.type().lanes() == 4 * lanes;
    const Expr products = adds_four ? lossless_cast(Int(16, 4 * lanes), sum->value) : Expr();
    if (!products.defined()) return Pass::visit(sum);
    matched();
    // The instruction saturates, so that is the only form in which Halide selects it.
    const Expr pairs = VectorReduce::make(VectorReduce::SaturatingAdd, products, 2 * lanes);
    return VectorReduce::make(VectorReduce::Add, cast(sum->type.with_lanes(2 * lanes), pairs), lanes);
  }
};

}  // namespace

void add_pairs_narrowly(LoweredKernel& kernel, Match match) { AddPairsNarrowly().run(kernel, match); }

}  // namespace tilewright::gen
