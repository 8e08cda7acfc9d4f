#include "halide/exact.h"

namespace tilewright::gen {
namespace {

using Halide::Expr;
using Halide::Internal::Call;

Expr exact(Halide::Type result, Call::IntrinsicOp operation, const Expr& a, const Expr& b) {
  return Call::make(result, operation, {a, Halide::cast(a.type(), b)}, Call::PureIntrinsic);
}

Halide::Type truth_for(const Expr& x) { return Halide::Bool(x.type().lanes()); }

}  // namespace

Expr plus(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_add, a, b); }
Expr minus(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_sub, a, b); }
Expr times(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_mul, a, b); }
Expr over(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_div, a, b); }
Expr below(const Expr& a, const Expr& b) { return exact(truth_for(a), Call::strict_lt, a, b); }
Expr equals(const Expr& a, const Expr& b) { return exact(truth_for(a), Call::strict_eq, a, b); }
Expr lesser(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_min, a, b); }
Expr greater(const Expr& a, const Expr& b) { return exact(a.type(), Call::strict_max, a, b); }

Expr call_libm(const std::string& name, const std::vector<Expr>& operands) {
  const Halide::Type type = operands[0].type();
  return Call::make(type, type.bits() == 32 ? name + "f" : name, operands, Call::PureExtern);
}

}  // namespace tilewright::gen
