// A matmul of floats, from its checks to its plan. An ordinary call keeps one on its stack, and a prepared
// call in its own memory.
#pragma once

#include "contract/types.h"
#include "matmul/request.h"

namespace tilewright::detail {

struct FloatCall {
  using Options = MatmulOptions;

  /// The options must outlive it.
  FloatCall(const MatmulTable& table, const Options& given, Purpose purpose)
      : options(given), request("matmul", table, given.context, purpose) {}

  Status plan(const AnyView& lhs, const AnyRhs& rhs, const AnyView& out);
  /// Checks the options and attaches their epilogue, once the operands are described.
  Status attach_epilogue();

  /// Interval arithmetic needs sums that follow the caller's rounding mode. These two hold only to nearest.
  bool rounds_to_nearest() const {
    return is_narrow_float(request.out.type) || options.activation > Activation::relu;
  }

  const Options& options;
  Request request;
};

}  // namespace tilewright::detail
