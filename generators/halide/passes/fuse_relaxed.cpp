#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/relaxed_backend.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class FuseRelaxed : public ir::Pass {
 public:
  FuseRelaxed() : Pass("fuse_relaxed", "sum with a product of floats") {}

 private:
  using Pass::visit;

  // The operations of exact.h are calls, so they stay apart. Scalars are fused too, so that an element's bits
  // do not depend on which kernel it falls to.
  Expr visit(const Add* sum) override {
    const Mul* first = sum->a.as<Mul>();
    const Mul* product = first != nullptr ? first : sum->b.as<Mul>();
    if (product == nullptr || !sum->type.is_float() || sum->type.bits() < 32) return Pass::visit(sum);
    matched();
    return ir::vector_call(
        sum->type, kRelaxedMultiplyAdd,
        {mutate(product->a), mutate(product->b), mutate(first != nullptr ? sum->b : sum->a)});
  }
};

}  // namespace

void fuse_relaxed(LoweredKernel& kernel, Match match) { FuseRelaxed().run(kernel, match); }

}  // namespace tilewright::gen
