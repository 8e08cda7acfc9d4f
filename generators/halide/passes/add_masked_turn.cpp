#include <algorithm>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class MaskLoads : public ir::Mutator<> {
 public:
  explicit MaskLoads(const MaskedTurn& turn) : turn_(turn) {}

  bool has_masked() const { return has_masked_; }

 private:
  using IRMutator::visit;

  Expr visit(const Load* load) override {
    const auto is_read = [&](const ImageParam& buffer) { return buffer.name() == load->name; };
    if (std::ranges::none_of(turn_.buffers, is_read)) return IRMutator::visit(load);
    has_masked_ = true;
    const int lanes = load->type.lanes();
    const Expr mask = Ramp::make(0, 1, lanes) < Broadcast::make(turn_.lanes, lanes);
    // What a load gives in the other lanes is not defined.
    const Type bits = UInt(load->type.bits(), lanes);
    return reinterpret(load->type,
                       Select::make(mask, reinterpret(bits, ir::with_mask(load, mask)), make_zero(bits)));
  }

  const MaskedTurn& turn_;
  bool has_masked_ = false;
};

class AddMaskedTurn : public ir::Pass {
 public:
  AddMaskedTurn(const std::string& loop, MaskedTurn turn)
      : Pass("add_masked_turn", "loads in a loop over " + loop), loop_(loop), turn_(std::move(turn)) {}

 private:
  using Pass::visit;

  Stmt visit(const For* loop) override {
    if (!ir::is_loop_over(loop, loop_)) return Pass::visit(loop);
    MaskLoads masker(turn_);
    const Stmt last = LetStmt::make(loop->name, ir::end_of(loop), masker.apply(loop->body));
    if (masker.has_masked()) matched();
    return Block::make(loop, IfThenElse::make(turn_.lanes > 0, last));
  }

  std::string loop_;
  MaskedTurn turn_;
};

}  // namespace

void add_masked_turn(LoweredKernel& kernel, const std::string& loop, const MaskedTurn& turn) {
  AddMaskedTurn(loop, turn).run(kernel);
}

}  // namespace tilewright::gen
