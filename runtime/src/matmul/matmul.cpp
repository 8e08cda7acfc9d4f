// The entry point for float matmuls.
#include "matmul/direct.h"
#include "matmul/float_call.h"
#include "matmul/observer.h"
#include "os/float_state.h"

namespace tilewright::detail {
namespace {

[[gnu::noinline]] Status checked_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                        const AnyView& out, const MatmulOptions& options,
                                        std::size_t* workspace_bytes) {
  FloatCall call(table, options, purpose_of(workspace_bytes));
  TILEWRIGHT_TRY(call.plan(lhs, rhs, out));
  const os::RoundingToNearest rounding(call.rounds_to_nearest());
  return call.request.run(workspace_bytes);
}

}  // namespace

Status FloatCall::plan(const AnyView& lhs, const AnyRhs& rhs, const AnyView& out) {
  if (is_quantized(request.table().rhs))
    return Status::error(StatusCode::invalid_argument, "matmul: an i8 rhs takes quantized options");
  TILEWRIGHT_TRY(request.describe(lhs, rhs, out));
  TILEWRIGHT_TRY(attach_epilogue());
  return request.plan();
}

Status FloatCall::attach_epilogue() {
  TILEWRIGHT_TRY(check_activation("matmul", options.activation, options.min, options.max));
  Epilogue& epilogue = request.begin_epilogue();
  epilogue.combine(request.contraction, options.alpha, options.beta);
  if (options.bias.rank != 0) {
    if (!epilogue.can_add(options.bias.type)) {
      return Status::error(StatusCode::invalid_argument, "matmul: bias is %s but must be %s%s%s",
                           name_of(options.bias.type), name_of(epilogue.real()),
                           epilogue.can_add(ElementType::f16) ? " or f16" : "",
                           epilogue.can_add(ElementType::bf16) ? " or bf16" : "");
    }
    TILEWRIGHT_TRY(request.check_line("bias", options.bias, request.contraction.extent[kN], "columns"));
    epilogue.add_bias(line_operand(options.bias));
  }
  if (options.residual.rank != 0) {
    TILEWRIGHT_TRY(request.check_like_out("residual", options.residual, request.out.type));
    epilogue.add_residual(operand_of(options.residual));
  }
  epilogue.activate(options.activation, options.min, options.max);
  if (options.gate.rank != 0) {
    TILEWRIGHT_TRY(request.check_like_out("gate", options.gate, request.out.type));
    epilogue.add_gate(operand_of(options.gate));
  }
  epilogue.attach(request.contraction);
  return {};
}

[[gnu::hot]] Status matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                           const AnyView& out, const MatmulOptions& options,
                           std::size_t* workspace_bytes) noexcept {
  if (workspace_bytes == nullptr && !observes_shapes() && only_multiplies(options)) [[likely]] {
    const bool adds = options.beta != 0;
    if (rhs.packed != nullptr ? multiply_directly(table, lhs, *rhs.packed, out, adds, options.context)
                              : multiply_directly(table, lhs, rhs.plain, out, adds, options.context))
      return {};
  }
  return checked_matmul(table, lhs, rhs, out, options, workspace_bytes);
}

}  // namespace tilewright::detail
