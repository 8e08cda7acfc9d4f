#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class ShiftBytesInPairs : public ir::Pass {
 public:
  ShiftBytesInPairs() : Pass("shift_bytes_in_pairs", "shift of bytes") {}

 private:
  using Pass::visit;

  Expr visit(const Call* call) override {
    const Type bytes = call->type;
    const bool shifts_bytes = call->is_intrinsic({Call::shift_left, Call::shift_right}) &&
                              bytes.element_of() == UInt(8) && bytes.lanes() % 2 == 0;
    const std::optional<std::uint64_t> count = shifts_bytes ? as_const_uint(call->args[1]) : std::nullopt;
    if (!count) return Pass::visit(call);
    matched();
    const int bits = static_cast<int>(*count);
    const bool is_left = call->is_intrinsic(Call::shift_left);
    const Expr pairs = reinterpret(UInt(16, bytes.lanes() / 2), mutate(call->args[0]));
    return reinterpret(bytes, is_left ? pairs << bits : pairs >> bits) &
           make_const(bytes, (is_left ? 0xff << bits : 0xff >> bits) & 0xff);
  }
};

}  // namespace

void shift_bytes_in_pairs(LoweredKernel& kernel, Match match) { ShiftBytesInPairs().run(kernel, match); }

}  // namespace tilewright::gen
