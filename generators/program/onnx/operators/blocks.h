// Block-quantized weights: ONNX Runtime's operators on them, and the DequantizeLinear that means the same.
//
// A product takes such weights packed, as a node::Blocks, if a layout holds them. Otherwise it multiplies by
// what ordinary nodes dequantize.
#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// What a matrix was dequantized from.
struct BlockedMatrix {
  StoredBlocks source;
  int k_axis;     // the matrix's axis along which the blocks run
  Origin origin;  // of the codes
};

// For a DequantizeLinear whose inputs are as the model gives them. Null unless they are a matrix in blocks.
std::shared_ptr<const BlockedMatrix> blocked_matrix(Call& c);
// The packed k x n weights that `operand` was dequantized from, if its blocks run along `k_axis`; or null.
Tensor blocks_behind(Call& c, const Operand& operand, int k_axis);
// An int4 or uint4 constant in its own shape, with a byte for each element.
Operand widened_nibbles(Call& c, const Operand& constant);

}  // namespace tilewright::gen::onnx
