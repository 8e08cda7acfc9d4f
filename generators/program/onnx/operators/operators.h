// The table of supported operators. Each file of this folder has the rows of one family.
#pragma once

#include <span>

#include "program/limits.h"
#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

struct Operator {
  std::string_view name;  // after its domain and a dot, unless it is ONNX's own
  // A letter for each input. Those after a '?' may be left out, and a '+' repeats the last.
  //   a  any type     n  a number     f  a float     w  a whole number     i  int32 or int64
  //   b  a bool       q  int8 or uint8     c  a whole number, which alone may have 4 bits
  // The inputs with a capital must all have the same type.
  std::string_view inputs;
  // Separated by spaces. With "mode=a|b", any other value is unsupported.
  std::string_view attributes;
  void (*build)(Call&);
  // Earlier for a few that have not changed since, because a model may name the least opset that it needs.
  std::int64_t oldest_opset = kOldestOpset;
};

// Null if it is not supported.
const Operator* find_operator(std::string_view domain, std::string_view op_type);
// What is not supported about these attributes. That needs no inputs, so it is known for every node.
std::vector<std::string> unsupported_attributes(const Operator& op, const Attributes& attributes);
// Fails unless the inputs are as the row says.
void check_inputs(const Operator& op, const Call& call);

std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> move_operators();
std::span<const Operator> gather_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> product_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> block_operators();
std::span<const Operator> attention_operators();

}  // namespace tilewright::gen::onnx
