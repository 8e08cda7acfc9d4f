#include <ranges>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class AddBursts : public ir::Pass {
 public:
  AddBursts(const std::string& loop, Bursts bursts)
      : Pass("add_bursts", "loop over " + loop), loop_(loop), bursts_(std::move(bursts)) {}

 private:
  using Pass::visit;

  Stmt rewrite(const Stmt& body) override { return mutate(ir::with_indices_spelt_out(body)); }

  Stmt visit(const For* loop) override {
    if (!ir::is_loop_over(loop, loop_)) return Pass::visit(loop);
    matched();
    const auto& [strides, turns, condition] = bursts_;
    const std::string counter = loop->name + "." + kBurstLoop;
    const Expr count = select(condition, ir::end_of(loop) / turns, 0);
    Stmt chosen;
    Expr has_unit_stride = const_false();
    for (const Expr& stride : std::views::reverse(strides)) {
      const Stmt one = substitute(stride, 1, loop->body);
      std::vector<Stmt> unrolled;
      for (int turn = 0; turn < turns; ++turn)
        unrolled.push_back(substitute(loop->name, Variable::make(Int(32), counter) * turns + turn, one));
      chosen = IfThenElse::make(stride == 1, ir::counted_loop(counter, count, Block::make(unrolled)), chosen);
      has_unit_stride = has_unit_stride || stride == 1;
    }
    const Expr done = select(has_unit_stride, count * turns, 0);
    const Stmt rest = substitute(loop->name, done + Variable::make(Int(32), loop->name), loop->body);
    return Block::make(chosen, ir::counted_loop(loop->name, ir::end_of(loop) - done, rest));
  }

  std::string loop_;
  Bursts bursts_;
};

}  // namespace

void add_bursts(LoweredKernel& kernel, const std::string& loop, const Bursts& bursts) {
  AddBursts(loop, bursts).run(kernel);
}

}  // namespace tilewright::gen
