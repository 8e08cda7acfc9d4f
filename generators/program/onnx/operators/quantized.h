// Tensors of small integers that stand for real numbers: (integer - zero) * scale.
//
// A product of two is built on the differences, as int32, and scaled afterwards. Rewrite 13 then moves the
// zero points out of the sum, which leaves a product of bytes.
#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// The zero point and the scale broadcast to the integers.
struct Quantized {
  static constexpr int kWhole = -1;

  Operand integers;
  Operand zero;
  Operand scale;      // it has no tensor in MatMulInteger and ConvInteger
  int axis = kWhole;  // along which they vary
};

// The inputs with these numbers, of which `scale` may be -1. A scale or a zero point that is a list runs
// along `axis`.
Quantized quantized_input(Call& c, int integers, int scale, int zero, std::int64_t axis);
// integers - zero, as int32.
Tensor centred(Call& c, const Quantized& source);
// What `operand` was dequantized from, if that is bytes with one scale or with one for each index of `axis`.
// Otherwise null. Also null if an int32 might not hold a sum of `terms` products.
const Quantized* bytes_behind(const Operand& operand, int axis, Scalar terms);
// The int32 `sums` of a product, times the scales of its two operands.
Operand rescaled(Call& c, Tensor sums, const Operand& lhs_scale, const Operand& rhs_scale);
// The same, quantized with the scale and the zero point in inputs 6 and 7.
Operand requantized(Call& c, Tensor sums, const Operand& lhs_scale, const Operand& rhs_scale);

}  // namespace tilewright::gen::onnx
