#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class UnmaskBroadcasts : public ir::Pass {
 public:
  UnmaskBroadcasts() : Pass("unmask_broadcasts", "masked broadcast") {}

 private:
  using Pass::visit;

  Expr visit(const Call* call) override {
    const bool masked_broadcast = call->is_intrinsic(Call::if_then_else) && call->args.size() == 2 &&
                                  call->args[0].type().is_vector() &&
                                  call->args[1].as<Broadcast>() != nullptr;
    if (!masked_broadcast) return Pass::visit(call);
    matched();
    return mutate(call->args[1]);
  }
};

}  // namespace

void unmask_broadcasts(LoweredKernel& kernel, Match match) { UnmaskBroadcasts().run(kernel, match); }

}  // namespace tilewright::gen
