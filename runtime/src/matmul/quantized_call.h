// A matmul with an i8 rhs, from its checks to its plan. It has the same members as a FloatCall.
#pragma once

#include "matmul/request.h"

namespace tilewright::detail {

struct QuantizedCall {
  using Options = QuantizedOptions;

  /// The options must outlive it.
  QuantizedCall(const MatmulTable& table, const Options& given, Purpose purpose)
      : options(given), request("matmul", table, given.context, purpose) {}

  Status plan(const AnyView& lhs, const AnyRhs& rhs, const AnyView& out);

  static bool rounds_to_nearest() { return true; }

  const Options& options;
  Request request;

 private:
  /// Scales a tile of sums, and hands it to the float steps if there are any.
  void dequantize(const Epilogue& epilogue, const FinishedTile& tile) const;

  Quantization quantization_;
  std::optional<Operand> real_bias_;
};

}  // namespace tilewright::detail
