// Common patterns of node: how to make them, and how to recognise them.
#pragma once

#include <optional>

#include "program/graph/graph.h"

namespace tilewright::gen {

std::vector<bool> inputs_used_by(Scalar body, std::size_t count);
// A map of `inputs`, without those that the body ignores and with repeated ones merged.
Node make_map(ScalarPool& scalars, const std::vector<Tensor>& inputs, node::Map map, Shape shape,
              Origin origin);
// A reduction, without the inputs and the accumulators that its first body does not depend on. The starts
// follow the other `inputs`.
Node make_reduce(ScalarPool& scalars, const std::vector<Tensor>& inputs, const node::Reduce& reduce,
                 Origin origin);
// A map with no inputs: a fill, or a table of values if `value` uses the indices.
Node make_fill(Scalar value, Shape shape, Origin origin);
// Dimension i of the result is dimension permutation[i] of `source`.
Node make_transpose(ScalarPool& scalars, Tensor source, const Dims& permutation, Origin origin);
Node make_conversion(ScalarPool& scalars, Tensor source, Element type, bool is_unsigned, Origin origin);
Shape least_packed_shape(ScalarPool& scalars, const Shape& unpacked, const Tiling& tiling,
                         const Shape& tiles);
// A pack into the least shape that fits. It has a padding value only if it may need one.
Node make_pack(ScalarPool& scalars, Tensor source, const Tiling& tiling, const Shape& tiles, Origin origin);

// The value of every element, if they are known to be all the same.
Scalar fill_value(ScalarPool& scalars, Tensor tensor);
// The same, except that an empty tensor is read as zeros.
Scalar value_everywhere(ScalarPool& scalars, Tensor tensor);

// The parts of a body that differ from element to element, each after its operands.
std::vector<Scalar> varying_parts(Scalar body);
// The element of a constant at a row-major position.
Scalar constant_element(ScalarPool& scalars, Tensor constant, std::int64_t position);
// Whether the program holds all of its elements: it is a constant, or a block-quantized one.
inline bool is_held(Tensor tensor) { return tensor->as<node::Constant>() || tensor->as<node::Blocks>(); }
// Whether a node only moves the elements of its one input: a copy, a transpose or a broadcast.
bool is_plain_copy(const Node& node);
// The same map, reading directly what its inputs copy.
Node without_copies(Node map);
// The permutation, if a node is a transpose or a copy.
std::optional<Dims> transpose_permutation(const Node& node);
// Whether a node is a slice of all of its source, which only drops dimensions of size 1.
bool is_whole_slice(const Node& node);
// If a reduction may take its elements in any order and in several parts: the operation, on inputs 0 and 1,
// that joins the accumulators of two parts. Otherwise null.
Scalar joining_of(ScalarPool& scalars, const node::Reduce& reduce);
// The loop that indexes each dimension of an input of a map, a contraction or a reduction.
IndexingMap loops_of_input(const Node& node, std::size_t input);
// The same for its result.
IndexingMap loops_of_result(const Node& node);
// Whether evaluating a map's body can fail, by dividing by zero or by extracting out of bounds.
bool may_fail(Scalar body);
// When an extract or a division is defined. Null for other operations.
Scalar precondition(ScalarPool& scalars, Scalar scalar);

Shape tiles_of(const Tiling& tiling, const Shape& packed);
// The number of tiles along an unpacked dimension, as the packed shape has it.
Scalar outer_extent(const Tiling& tiling, const Shape& packed, int dim);
// Whether the tiles along `dim` are known to hold `unpacked` and nothing more.
bool fits_exactly(const Tiling& tiling, const Shape& unpacked, const Shape& packed, int dim);
// Whether a pack is known to write no padding.
bool adds_no_padding(const Node& pack);
// Whether no result depends on what a pack writes as padding, if it writes any.
bool padding_is_unseen(const Node& pack);

// A contraction's loops by the operands that they index, each list in loop order. A loop that indexes only
// the result counts as m, and one that indexes a single input and not the result as k.
struct LoopRoles {
  Dims batch;
  Dims m;
  Dims n;
  Dims k;
};
LoopRoles roles_of(const node::Contraction& contraction);

}  // namespace tilewright::gen
