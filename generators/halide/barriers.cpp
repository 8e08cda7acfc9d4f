#include "halide/barriers.h"

#include "halide/exact.h"
#include "halide/ir.h"

namespace tilewright::gen {
namespace {

using Halide::Expr;
using Halide::Internal::Call;

Expr behind_barrier(const Expr& x, const Expr& zero) {
  const Expr bits = x.type().is_float() ? Halide::reinterpret(Halide::UInt(x.type().bits()), x) : x;
  return Halide::reinterpret(x.type(), bits | Halide::cast(bits.type(), zero));
}

class AddBarriers : public ir::Mutator<Halide::Internal::IRGraphMutator> {
 public:
  explicit AddBarriers(Expr zero) : zero_(std::move(zero)) {}

 private:
  using IRGraphMutator::visit;

  // Halide also merges a cast to an integer with the next one, as if a float wrapped like an integer does.
  Expr visit(const Halide::Internal::Cast* cast) override {
    if (!cast->value.type().is_float()) return IRGraphMutator::visit(cast);
    return behind_barrier(Halide::cast(cast->type, hidden(mutate(cast->value), zero_)), zero_);
  }

  // Halide takes some unsigned words, such as remainders, to be too small to have a sign.
  Expr visit(const Halide::Internal::Reinterpret* bits) override {
    const Expr same = IRGraphMutator::visit(bits);
    const bool gains_sign = bits->type.is_int() && bits->value.type().is_uint();
    return gains_sign && bits->type.bits() >= 32 ? behind_barrier(same, zero_) : same;
  }

  Expr visit(const Call* call) override {
    // Halide refuses a divisor that it finds to be zero.
    if (call->is_intrinsic(Call::strict_div))
      return over(mutate(call->args[0]), hidden(mutate(call->args[1]), zero_));
    // LLVM 21 gives vpternlog the wrong table if it merges a select into a blend of bits (its issue 157929).
    if (call->is_intrinsic({Call::bitwise_and, Call::bitwise_or}) && call->type.bits() >= 32)
      return behind_barrier(IRGraphMutator::visit(call), zero_);
    if (call->call_type != Call::PureExtern) return IRGraphMutator::visit(call);
    std::vector<Expr> operands;
    for (const Expr& operand : call->args) operands.push_back(hidden(mutate(operand), zero_));
    return hidden(Call::make(call->type, call->name, operands, call->call_type), zero_);
  }

  Expr zero_;
};

}  // namespace

Expr hidden(const Expr& x, const Expr& zero) { return x.type().is_float() ? behind_barrier(x, zero) : x; }

Expr with_barriers(const Expr& x, const Expr& zero) { return AddBarriers(zero).apply(x); }

}  // namespace tilewright::gen
