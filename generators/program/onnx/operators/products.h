#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// As NumPy's matmul, in one contraction. The result has the working type of the operands.
Tensor matmul(Call& c, Tensor lhs, Tensor rhs);

}  // namespace tilewright::gen::onnx
