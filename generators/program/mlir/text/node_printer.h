// The state of one printing. printer.cpp has the function and its constants, print_loops.cpp the nodes that
// become loop nests, and print_moves.cpp those whose elements only move.
#pragma once

#include <fmt/format.h>

#include "program/mlir/text/generic_writer.h"

namespace tilewright::gen::mlir {

inline std::string list_text(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), out_(graph) {}

  std::string print();

 private:
  // Each `print` writes the current node, and returns the name of its value.

  std::string parameters() const;
  Operand operand(Tensor tensor) const { return {out_.name(tensor), type_of(tensor)}; }
  Operand cast(const Operand& value, const StaticType& type);
  // These have the current node's elements.
  StaticType type_with(const Shape& shape) const { return {node_->type, true, static_extents(shape)}; }
  Operand empty(const Shape& shape) { return {out_.empty(node_->type, shape), type_with(shape)}; }
  Operand destination() { return empty(node_->shape); }
  // Defines the current node, under its own name where that is free.
  std::string define(std::string_view operation, std::size_t results = 1);
  std::string type() const { return type_of(node_).text(); }
  std::string label() const;
  std::string attributes(std::vector<std::string> entries = {}) const;
  std::vector<Scalar> indices();
  ScalarPool& scalars() const { return graph_.scalars; }
  std::string print(const node::Argument&) const { return out_.name(node_); }
  std::string print(const node::Empty&) { return destination().name; }
  std::string print(const node::Cast&) { return cast(operand(node_->inputs[0]), type_of(node_)).name; }
  std::string nested_elements(std::size_t dimension, std::int64_t& position);
  std::string print(const node::Constant& constant);
  std::string print(const node::Blocks& blocks);

  Access whole() const { return accesses_of(identity_dims(node_->rank())); }
  std::string define(Generic generic);
  // The source of `tensor`, which is windows with constant steps, as loops read it through them.
  Generic::Accessed through_windows(Tensor tensor, const IndexingMap& map);
  Generic::Accessed accessed(Tensor tensor, const IndexingMap& map);
  // The first inputs of the current node, one for each map.
  std::vector<Generic::Accessed> accessed_inputs(std::span<const IndexingMap> maps);
  void print_assertion(const Check& check);
  std::string fill_text(Scalar value, std::string_view attributes);
  std::string print_generate(Scalar value);
  std::string print(const node::Map& map);
  std::string print(const node::Contraction& op);
  std::string print(const node::Reduce& reduce);
  std::string print(const node::Scan& scan);
  std::string print(const node::Windows& windows);

  std::string print(const node::Concat& concat);
  std::string print_pad(const Operand& source, const node::Pad& pad);
  std::string print(const node::Pad& pad) { return print_pad(operand(node_->inputs[0]), pad); }
  // MLIR 22 refuses the spare tiles that static sizes show. So they are padded on after a pack, and sliced
  // off before an unpack.
  Shape without_spare_tiles(const Shape& plain, const Tiling& tiling, Shape packed);
  std::string tiling_text(const Tiling& tiling, const Shape& packed, const Operand& source,
                          const Shape& result);
  std::string print(const node::Pack& pack);
  std::string print(const node::Unpack& unpack);
  // MLIR refuses a literal offset that is outside the tensor, even if the slice may turn out to be empty.
  std::string window_text(const node::Window& window, const StaticType& whole);
  std::string slice_text(const Operand& source, const node::Window& window, const StaticType& result);
  // The slice of `source` that starts at its first element.
  Operand corner(const Operand& source, const Shape& sizes);
  std::string print(const node::Slice& slice);
  std::string print(const node::Insert& insert);
  std::string print(const node::Reshape& reshape);

  const Graph& graph_;
  ValueWriter out_;
  std::unordered_set<Tensor> folded_;
  Tensor node_ = nullptr;
};

}  // namespace tilewright::gen::mlir
