// Prints the nodes whose elements only move.
#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/mlir/text/node_printer.h"

namespace tilewright::gen::mlir {

std::string Printer::print(const node::Concat& concat) {
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Tensor part : node_->inputs) {
    names.push_back(out_.name(part));
    types.push_back(type_of(part).text());
  }
  return define(fmt::format("tensor.concat dim({}) {}{} : ({}) -> {}", concat.axis, fmt::join(names, ", "),
                            attributes(), fmt::join(types, ", "), type()));
}

std::string Printer::print_pad(const Operand& source, const node::Pad& pad) {
  const std::string low = out_.mixed_list(pad.low);
  const std::string high = out_.mixed_list(pad.high);
  return define(fmt::format(
      "tensor.pad {}{} low{} high{} {} : {} to {}", source.name, pad.nofold ? " nofold" : "", low, high,
      out_.region(indices(), {pad.value}, fmt::format("tensor.yield {{}} : {}", name_of(node_->type))),
      source.type.text(), type()));
}

Shape Printer::without_spare_tiles(const Shape& plain, const Tiling& tiling, Shape packed) {
  const Shape least = least_packed_shape(scalars(), plain, tiling, tiles_of(tiling, packed));
  for (std::size_t d = 0; d < plain.size(); ++d) {
    if (packed[d]->is_constant() && least[d]->is_constant()) packed[d] = least[d];
  }
  return packed;
}

std::string Printer::tiling_text(const Tiling& tiling, const Shape& packed, const Operand& source,
                                 const Shape& result) {
  std::string text;
  if (!std::ranges::is_sorted(tiling.outer_dims_perm))
    text += " outer_dims_perm = " + list_text(tiling.outer_dims_perm);
  text += fmt::format(" inner_dims_pos = {} inner_tiles = {}", list_text(tiling.inner_dims_pos),
                      out_.mixed_list(tiles_of(tiling, packed)));
  const Operand out = empty(result);
  return fmt::format("{} into {} : {} -> {}", text, out.name, source.type.text(), out.type.text());
}

std::string Printer::print(const node::Pack& pack) {
  // MLIR wants a padding value for a partial tile, even if there are no elements.
  if (!pack.padding && is_statically_empty(node_->shape)) return destination().name;
  const Operand source = operand(node_->inputs[0]);
  const Shape tight = without_spare_tiles(node_->inputs[0]->shape, pack.tiling, node_->shape);
  std::string text = "linalg.pack " + source.name;
  if (pack.padding)
    text += operands_text("padding_value", {{out_.name(pack.padding), {node_->type, false, {}}}});
  text += tiling_text(pack.tiling, tight, source, tight);
  if (tight == node_->shape) return define(text);
  node::Pad spare = {Shape(tight.size(), scalars().size(0)), {}, pack.padding};
  spare.high = spare.low;
  for (std::size_t d = 0; d < tight.size(); ++d) {
    if (tight[d] != node_->shape[d]) spare.high[d] = scalars().sub(node_->shape[d], tight[d]);
  }
  if (!pack.padding) spare.value = scalars().constant(node_->type, 0);
  return print_pad({out_.define(text), type_with(tight)}, spare);
}

std::string Printer::print(const node::Unpack& unpack) {
  if (is_statically_empty(node_->shape)) return destination().name;
  Operand source = operand(node_->inputs[0]);
  const Shape tight = without_spare_tiles(node_->shape, unpack.tiling, node_->inputs[0]->shape);
  if (tight != node_->inputs[0]->shape) source = corner(source, tight);
  return define("linalg.unpack " + source.name + tiling_text(unpack.tiling, tight, source, node_->shape));
}

std::string Printer::window_text(const node::Window& window, const StaticType& whole) {
  std::vector<std::string> offsets;
  for (const Scalar offset : window.offsets) {
    const std::int64_t extent = whole.extents[offsets.size()];
    const bool is_literal = offset->is_constant() && offset->value >= 0 &&
                            (extent == StaticType::kDynamic || offset->value < extent);
    offsets.push_back(is_literal ? std::to_string(offset->value) : out_.name(offset));
  }
  std::string text = fmt::format("[{}]", fmt::join(offsets, ", "));
  for (const Shape* list : {&window.sizes, &window.strides}) text += " " + out_.mixed_list(*list);
  return text;
}

std::string Printer::slice_text(const Operand& source, const node::Window& window, const StaticType& result) {
  return fmt::format("tensor.extract_slice {}{} : {} to {}", source.name, window_text(window, source.type),
                     source.type.text(), result.text());
}

Operand Printer::corner(const Operand& source, const Shape& sizes) {
  const auto all = [&](int value) { return Shape(sizes.size(), scalars().size(value)); };
  const StaticType type{source.type.element, true, static_extents(sizes)};
  return {out_.define(slice_text(source, {all(0), sizes, all(1), {}}, type)), type};
}

// MLIR wants even an empty slice to start at an element.
std::string Printer::print(const node::Slice& slice) {
  if (is_statically_empty(slice.sizes)) return destination().name;
  return define(slice_text(operand(node_->inputs[0]), slice, type_of(node_)));
}

std::string Printer::print(const node::Insert& insert) {
  if (is_statically_empty(insert.sizes)) return cast(operand(node_->inputs[1]), type_of(node_)).name;
  const Operand part =
      cast(operand(node_->inputs[0]), {node_->type, true, static_extents(pick(insert.sizes, insert.kept))});
  const Operand whole = cast(operand(node_->inputs[1]), type_of(node_));
  return define(fmt::format("tensor.insert_slice {} into {}{} : {} into {}", part.name, whole.name,
                            window_text(insert, whole.type), part.type.text(), type()));
}

std::string Printer::print(const node::Reshape& reshape) {
  const bool expands = node_->rank() > node_->inputs[0]->rank();
  const Shape& high = expands ? node_->shape : node_->inputs[0]->shape;
  // MLIR wants a group's extent to be static exactly when all its members are.
  StaticType low{node_->type, true, {}};
  std::vector<std::string> lists;
  for (const Dims& group : reshape.groups) {
    low.extents.push_back(is_static(pick(high, group)) ? scalars().product(pick(high, group))->value
                                                       : StaticType::kDynamic);
    lists.push_back(list_text(group));
  }
  const std::string groups = fmt::format("[{}]", fmt::join(lists, ", "));
  Operand source = operand(node_->inputs[0]);
  if (expands) {
    source = cast(source, low);
    return define(fmt::format("tensor.expand_shape {} {} output_shape {} : {} into {}", source.name, groups,
                              out_.mixed_list(high), low.text(), type()));
  }
  if (lists.empty()) source = cast(source, {node_->type, true, std::vector<std::int64_t>(high.size(), 1)});
  const std::string name = define(fmt::format("tensor.collapse_shape {} {} : {} into {}", source.name, groups,
                                              source.type.text(), low.text()));
  return cast({name, low}, type_of(node_)).name;
}

}  // namespace tilewright::gen::mlir
