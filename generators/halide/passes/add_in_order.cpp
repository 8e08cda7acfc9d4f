#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class AddInOrder : public ir::Pass {
 public:
  explicit AddInOrder(const std::string& sums) : Pass("add_in_order", "addition to " + sums), sums_(sums) {}

 private:
  using Pass::visit;

  /// Each sum is ORed with a zero that LLVM can tell only later, and which then costs no instruction.
  Stmt visit(const Store* store) override {
    if (store->name != sums_ || (!store->value.as<Add>() && !store->value.as<Sub>())) return store;
    matched();
    const Expr late_zero = cast(store->value.type().element_of(),
                                !call_function(Bool(), "llvm.experimental.widenable.condition", {}));
    return ir::store({sums_}, store->index, store->value | late_zero);
  }

  std::string sums_;
};

}  // namespace

void add_in_order(LoweredKernel& kernel, const Func& sums, Match match) {
  AddInOrder(sums.name()).run(kernel, match);
}

}  // namespace tilewright::gen
