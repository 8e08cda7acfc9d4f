// The entry point for float matmuls.
#include <algorithm>
#include <bit>

#include "contract/types.h"
#include "matmul/direct.h"
#include "matmul/epilogue.h"
#include "matmul/observer.h"
#include "matmul/request.h"
#include "os/float_state.h"

namespace tilewright::detail {
namespace {

constexpr const char* kOperation = "matmul";

[[gnu::noinline]] Status checked_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                        const AnyView& out, const MatmulOptions& options,
                                        std::size_t* workspace_bytes) {
  if (is_quantized(table.rhs))
    return Status::error(StatusCode::invalid_argument, "matmul: an i8 rhs takes quantized options");
  Request request(kOperation, table, options.context, workspace_bytes);
  TILEWRIGHT_TRY(request.describe(lhs, rhs, out));
  TILEWRIGHT_TRY(check_activation(kOperation, options.activation, options.min, options.max));
  Epilogue epilogue(*request.entry, request.movers, request.out);
  epilogue.combine(request.contraction, options.alpha, options.beta);
  if (options.bias.rank != 0) {
    const ElementType type = request.entry->rules.front().sum;
    if (options.bias.type != type) {
      return Status::error(StatusCode::invalid_argument, "matmul: bias is %s but must be %s",
                           name_of(options.bias.type), name_of(type));
    }
    TILEWRIGHT_TRY(request.check_line("bias", options.bias, out.shape[2], "columns"));
    epilogue.add_bias(line_operand(options.bias));
  }
  if (options.residual.rank != 0) {
    TILEWRIGHT_TRY(request.check_residual(options.residual, out.type));
    epilogue.add_residual(operand_of(options.residual));
  }
  epilogue.activate(options.activation, options.min, options.max);
  epilogue.attach(request.contraction);
  // Interval arithmetic needs sums that follow the caller's rounding mode. These two hold only to nearest.
  const os::RoundingToNearest rounding(is_narrow_float(out.type) || options.activation > Activation::relu);
  return request.run();
}

/// Compares bits, which takes one branch for them all.
bool only_multiplies(const MatmulOptions& options) {
  const auto differs = [](double a, double b) {
    return std::bit_cast<std::uint64_t>(a) ^ std::bit_cast<std::uint64_t>(b);
  };
  const Context& context = options.context;
  return (differs(options.alpha, 1) | differs(options.min, -__builtin_inf()) |
          differs(options.max, __builtin_inf()) |
          std::min(differs(options.beta, 0), differs(options.beta, 1)) |
          static_cast<unsigned>(options.bias.rank | options.residual.rank |
                                static_cast<int>(options.activation) | context.threads >> 31) |
          (context.workspace == nullptr ? context.workspace_bytes : 0)) == 0;
}

}  // namespace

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
