#include "program/mlir/text/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/quote.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/scanner.h"
#include "program/mlir/text/value_writer.h"

namespace tilewright::gen::mlir {
namespace {

std::string list_text(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

std::string maps_text(const std::vector<IndexingMap>& maps, std::size_t loops) {
  const auto dims_text = [](const Dims& dims) {
    return dims.empty() ? "()" : fmt::format("(d{})", fmt::join(dims, ", d"));
  };
  std::vector<std::string> entries;
  entries.reserve(maps.size());
  for (const IndexingMap& map : maps) {
    entries.push_back(fmt::format("affine_map<{} -> {}>", dims_text(identity_dims(loops)), dims_text(map)));
  }
  return fmt::format("indexing_maps = [{}]", fmt::join(entries, ", "));
}

// Braces in the message are escaped, so that it is not taken for part of the format.
std::string assertion_format(const Check& check) {
  std::string format = "cf.assert {0}, ";
  for (const char c : quote(check.message))
    format += c == '{' ? "\\7B" : c == '}' ? "\\7D" : std::string(1, c);
  return format;
}

// Whether MLIR surely accepts the operation `name` with these maps. We read more: any maps that have a
// meaning.
bool allows_maps(std::string_view name, const node::Contraction& op) {
  const std::vector<IndexingMap> standard = standard_maps(name);
  if (!standard.empty()) {
    // A matmul may transpose the last two dimensions of an input.
    const auto fits = [](IndexingMap map, const IndexingMap& usual) {
      if (map.size() == usual.size() && map != usual) std::swap(map[map.size() - 1], map[map.size() - 2]);
      return map == usual;
    };
    return fits(op.maps[0], standard[0]) && fits(op.maps[1], standard[1]) && op.maps[2] == standard[2];
  }
  // In linalg.contract each loop indexes two operands at least, and none twice.
  return std::ranges::all_of(identity_dims(op.loops.size()), [&](int loop) {
    std::vector<std::ptrdiff_t> counts;
    for (const IndexingMap& map : op.maps) counts.push_back(std::ranges::count(map, loop));
    return std::ranges::max(counts) == 1 && std::ranges::count(counts, 1) >= 2;
  });
}

// A value as an operand: its name and its type.
struct Operand {
  std::string name;
  StaticType type;
};

std::string operands_text(std::string_view keyword, const std::vector<Operand>& operands) {
  if (operands.empty()) return "";
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Operand& operand : operands) {
    names.push_back(operand.name);
    types.push_back(operand.type.text());
  }
  return fmt::format(" {}({} : {})", keyword, fmt::join(names, ", "), fmt::join(types, ", "));
}

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), out_(graph) {}

  std::string print() {
    for (const Tensor node : graph_.live_nodes()) {
      node_ = node;
      out_.bind(node, std::visit([this](const auto& op) { return print(op); }, node->op));
    }
    for (const Check& check : graph_.checks) {
      if (check.kind == Check::Kind::assertion) print_assertion(check);
    }
    std::vector<std::string> names;
    std::vector<std::string> types;
    for (const Result& result : graph_.results) {
      names.push_back(result.value.tensor ? cast(operand(result.value.tensor), result.type).name
                                          : out_.name(result.value.scalar));
      types.push_back(result.type.text());
    }
    const std::string type_list = fmt::format("{}", fmt::join(types, ", "));
    out_.line(names.empty() ? "return" : fmt::format("return {} : {}", fmt::join(names, ", "), type_list));
    const std::string results = types.empty()       ? ""
                                : types.size() == 1 ? " -> " + type_list
                                                    : " -> (" + type_list + ")";
    return fmt::format("func.func @{}({}){} {{\n{}}}\n", symbol(), parameters(), results, out_.take_text());
  }

 private:
  std::string symbol() const {
    const Source name("", graph_.name);
    return !graph_.name.empty() && Scanner(name, 0).peek_word() == graph_.name ? graph_.name
                                                                               : quote(graph_.name);
  }

  std::string parameters() const {
    std::vector<std::string> entries;
    entries.reserve(graph_.parameters.size());
    for (const Parameter& parameter : graph_.parameters) {
      entries.push_back(fmt::format("{}: {}{}", out_.name(parameter), parameter.type.text(),
                                    parameter.is_weight ? " {tilewright.constant}" : ""));
    }
    return fmt::format("{}", fmt::join(entries, ", "));
  }

  Operand operand(Tensor tensor) const { return {out_.name(tensor), type_of(tensor)}; }

  Operand cast(const Operand& value, const StaticType& type) {
    if (value.type == type) return value;
    return {out_.define(fmt::format("tensor.cast {} : {} to {}", value.name, value.type.text(), type.text())),
            type};
  }

  // These have the current node's elements.
  StaticType type_with(const Shape& shape) const { return {node_->type, true, static_extents(shape)}; }
  Operand empty(const Shape& shape) {
    const StaticType type = type_with(shape);
    return {out_.define(fmt::format("tensor.empty({}) : {}", out_.dynamic_sizes(shape), type.text())), type};
  }
  Operand destination() { return empty(node_->shape); }

  // Defines the current node, under its own name where that is free.
  std::string define(std::string_view operation) {
    return out_.define(operation, node_->origin.is_labelled ? "" : node_->origin.name);
  }
  std::string type() const { return type_of(node_).text(); }
  std::string label() const {
    return node_->origin.is_labelled ? fmt::format("tilewright.name = \"{}\"", node_->origin.name) : "";
  }
  std::string attributes(std::vector<std::string> entries = {}) const {
    entries.push_back(label());
    std::erase(entries, "");
    return entries.empty() ? "" : fmt::format(" {{{}}}", fmt::join(entries, ", "));
  }

  std::vector<Scalar> indices() {
    std::vector<Scalar> all;
    for (const int d : identity_dims(node_->rank())) all.push_back(scalars().index(d));
    return all;
  }
  ScalarPool& scalars() const { return graph_.scalars; }

  std::string generic(const std::vector<Operand>& ins, const Operand& out,
                      const std::vector<IndexingMap>& maps, std::size_t loops, Scalar body,
                      std::string_view ending) {
    std::vector<std::string_view> kinds;
    for (const int loop : identity_dims(loops)) {
      kinds.emplace_back(position_of(maps.back(), loop) < 0 ? "\"reduction\"" : "\"parallel\"");
    }
    std::vector<Scalar> arguments;
    arguments.reserve(ins.size() + 1);
    for (const Operand& in : ins) arguments.push_back(scalars().input(arguments.size(), in.type.element));
    arguments.push_back(scalars().input(arguments.size(), out.type.element));
    return fmt::format(
        "linalg.generic{}{}{} {} -> {}",
        attributes({maps_text(maps, loops), fmt::format("iterator_types = [{}]", fmt::join(kinds, ", "))}),
        operands_text("ins", ins), operands_text("outs", {out}), out_.region(arguments, body, ending),
        out.type.text());
  }

  void print_assertion(const Check& check) {
    if (check.condition)
      return out_.line(fmt::format(fmt::runtime(assertion_format(check)), out_.name(check.condition)));
    node_ = check.elements;
    out_.define(generic({}, operand(node_), {identity_dims(node_->rank())}, node_->rank(),
                        scalars().input(0, Element::i1),
                        assertion_format(check) + "\n    linalg.yield {0} : i1"));
  }

  std::string print(const node::Argument&) const { return out_.name(node_); }
  std::string print(const node::Empty&) { return destination().name; }
  std::string print(const node::Cast&) { return cast(operand(node_->inputs[0]), type_of(node_)).name; }

  std::string nested_elements(std::size_t dimension, std::int64_t& position) {
    if (dimension == node_->rank()) return literal_text(constant_element(scalars(), node_, position++));
    std::vector<std::string> entries(node_->shape[dimension]->value);
    for (std::string& entry : entries) entry = nested_elements(dimension + 1, position);
    return fmt::format("[{}]", fmt::join(entries, ", "));
  }

  std::string print(const node::Constant& constant) {
    constexpr std::size_t kMostListedElements = 64;
    const std::string& bytes = *constant.bytes;
    std::string text = "arith.constant dense<";
    std::int64_t position = 0;
    if (bytes.size() <= kMostListedElements * bytes_of(node_->type) || node_->type == Element::i1) {
      if (!bytes.empty()) text += nested_elements(constant.is_splat ? node_->rank() : 0, position);
    } else {
      text.reserve(2 * bytes.size() + 256);
      text += "\"0x";
      for (const char byte : bytes) {
        for (const int shift : {4, 0}) text += "0123456789ABCDEF"[(byte >> shift) & 15];
      }
      text += '"';
    }
    return define(text.append("> : ").append(type()));
  }

  std::string print(const node::Map& map) {
    const std::string element(name_of(node_->type));
    if (!map.body->varies()) {
      const std::string ins = operands_text("ins", {{out_.name(map.body), {node_->type, false, {}}}});
      return define(fmt::format("linalg.fill{}{}{} -> {}", attributes(), ins,
                                operands_text("outs", {destination()}), type()));
    }
    if (node_->inputs.empty()) {
      const std::string sizes = out_.dynamic_sizes(node_->shape);
      return define(fmt::format("tensor.generate {}{}{}{} : {}", sizes, sizes.empty() ? "" : " ",
                                out_.region(indices(), map.body, "tensor.yield {} : " + element),
                                attributes(), type()));
    }
    std::vector<Operand> ins;
    for (const Tensor input : node_->inputs) ins.push_back(operand(input));
    const Operand out = destination();
    const IndexingMap& first = map.maps[0];
    const bool keeps_order = std::ranges::adjacent_find(first, std::greater_equal()) == first.end();
    const std::optional<Dims> permutation = transpose_permutation(*node_);
    if (!is_plain_copy(*node_) || (!keeps_order && !permutation)) {
      std::vector<IndexingMap> maps = map.maps;
      maps.push_back(identity_dims(node_->rank()));
      return define(generic(ins, out, maps, node_->rank(), map.body, "linalg.yield {} : " + element));
    }
    if (keeps_order && permutation) {
      return define(fmt::format("linalg.copy{}{}{} -> {}", attributes(), operands_text("ins", ins),
                                operands_text("outs", {out}), type()));
    }
    // These two want an extent to be static on both sides or on neither.
    ins[0] = cast(ins[0], {node_->type, true, pick(out.type.extents, first)});
    const std::string operands = operands_text("ins", ins) + operands_text("outs", {out});
    if (permutation)
      return define(fmt::format("linalg.transpose{} permutation = {}{}", operands, list_text(*permutation),
                                attributes()));
    Dims added = identity_dims(node_->rank());
    std::erase_if(added, [&](int d) { return position_of(first, d) >= 0; });
    return define(
        fmt::format("linalg.broadcast{} dimensions = {}{}", operands, list_text(added), attributes()));
  }

  std::string print(const node::Contraction& op) {
    const std::vector<Operand> ins = {operand(node_->inputs[0]), operand(node_->inputs[1])};
    const Operand out = cast(operand(node_->inputs[2]), type_of(node_));
    std::string_view name = op.spelling;
    // What a schedule has packed is an mmt4d, if it has those maps.
    if (op.rule >= 0) name = op.loops.size() == 6 ? "linalg.mmt4d" : "linalg.batch_mmt4d";
    // MLIR 22 has dropped the transposed variants, and a quantized operand has had its zero point taken off.
    if (name.find("_transpose_") != std::string_view::npos || name.starts_with("linalg.quantized")) {
      name = op.loops.size() == 3 ? "linalg.matmul" : "linalg.batch_matmul";
    }
    const bool takes_options =
        name == "linalg.matmul" || name == "linalg.batch_matmul" || name == "linalg.contract";
    const bool is_unsigned = op.lhs_unsigned || op.rhs_unsigned;
    const bool is_standard = op.maps == standard_maps(name);
    const bool signs_agree = (op.lhs_unsigned || ins[0].type.element == node_->type) &&
                             (op.rhs_unsigned || ins[1].type.element == node_->type);
    const bool can_be_named =
        takes_options ? (!is_unsigned || signs_agree) && allows_maps(name, op) : !is_unsigned && is_standard;
    const auto has_indices = [](Tensor input) { return input->type == Element::index; };
    if (!can_be_named || std::ranges::any_of(node_->inputs, has_indices)) {
      ScalarPool& s = scalars();
      const Scalar product = s.mul(s.convert(s.input(0, ins[0].type.element), node_->type, op.lhs_unsigned),
                                   s.convert(s.input(1, ins[1].type.element), node_->type, op.rhs_unsigned));
      return define(generic(ins, out, op.maps, op.loops.size(), s.add(s.input(2, node_->type), product),
                            fmt::format("linalg.yield {{}} : {}", name_of(node_->type))));
    }
    return define(fmt::format("{}{}{}{}{} -> {}", name,
                              is_standard ? "" : " " + maps_text(op.maps, op.loops.size()),
                              attributes({is_unsigned ? "cast = #linalg.type_fn<cast_unsigned>" : ""}),
                              operands_text("ins", ins), operands_text("outs", {out}), type()));
  }

  std::string print_pad(const Operand& source, const node::Pad& pad) {
    const std::string low = out_.mixed_list(pad.low);
    const std::string high = out_.mixed_list(pad.high);
    return define(fmt::format(
        "tensor.pad {}{} low{} high{} {} : {} to {}", source.name, pad.nofold ? " nofold" : "", low, high,
        out_.region(indices(), pad.value, fmt::format("tensor.yield {{}} : {}", name_of(node_->type))),
        source.type.text(), type()));
  }
  std::string print(const node::Pad& pad) { return print_pad(operand(node_->inputs[0]), pad); }

  // MLIR 22 refuses the spare tiles that static sizes show. So they are padded on after a pack, and sliced
  // off before an unpack.
  Shape without_spare_tiles(const Shape& plain, const Tiling& tiling, Shape packed) {
    const Shape least = least_packed_shape(scalars(), plain, tiling, tiles_of(tiling, packed));
    for (std::size_t d = 0; d < plain.size(); ++d) {
      if (packed[d]->is_constant() && least[d]->is_constant()) packed[d] = least[d];
    }
    return packed;
  }

  std::string tiling_text(const Tiling& tiling, const Shape& packed, const Operand& source,
                          const Shape& result) {
    std::string text;
    if (!std::ranges::is_sorted(tiling.outer_dims_perm))
      text += " outer_dims_perm = " + list_text(tiling.outer_dims_perm);
    text += fmt::format(" inner_dims_pos = {} inner_tiles = {}", list_text(tiling.inner_dims_pos),
                        out_.mixed_list(tiles_of(tiling, packed)));
    const Operand out = empty(result);
    return fmt::format("{} into {} : {} -> {}", text, out.name, source.type.text(), out.type.text());
  }

  std::string print(const node::Pack& pack) {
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

  std::string print(const node::Unpack& unpack) {
    if (is_statically_empty(node_->shape)) return destination().name;
    Operand source = operand(node_->inputs[0]);
    const Shape tight = without_spare_tiles(node_->shape, unpack.tiling, node_->inputs[0]->shape);
    if (tight != node_->inputs[0]->shape) {
      const auto all = [&](int value) { return Shape(tight.size(), scalars().size(value)); };
      source = {out_.define(slice_text(source, {all(0), tight, all(1), {}}, type_with(tight))),
                type_with(tight)};
    }
    return define("linalg.unpack " + source.name + tiling_text(unpack.tiling, tight, source, node_->shape));
  }

  // MLIR refuses a literal offset that is outside the tensor, even if the slice may turn out to be empty.
  std::string window_text(const node::Window& window, const StaticType& whole) {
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
  std::string slice_text(const Operand& source, const node::Window& window, const StaticType& result) {
    return fmt::format("tensor.extract_slice {}{} : {} to {}", source.name, window_text(window, source.type),
                       source.type.text(), result.text());
  }
  // MLIR wants even an empty slice to start at an element.
  std::string print(const node::Slice& slice) {
    if (is_statically_empty(slice.sizes)) return destination().name;
    return define(slice_text(operand(node_->inputs[0]), slice, type_of(node_)));
  }
  std::string print(const node::Insert& insert) {
    if (is_statically_empty(insert.sizes)) return cast(operand(node_->inputs[1]), type_of(node_)).name;
    const Operand part =
        cast(operand(node_->inputs[0]), {node_->type, true, static_extents(pick(insert.sizes, insert.kept))});
    const Operand whole = cast(operand(node_->inputs[1]), type_of(node_));
    return define(fmt::format("tensor.insert_slice {} into {}{} : {} into {}", part.name, whole.name,
                              window_text(insert, whole.type), part.type.text(), type()));
  }

  std::string print(const node::Reshape& reshape) {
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
    const std::string name = define(fmt::format("tensor.collapse_shape {} {} : {} into {}", source.name,
                                                groups, source.type.text(), low.text()));
    return cast({name, low}, type_of(node_)).name;
  }

  const Graph& graph_;
  ValueWriter out_;
  Tensor node_ = nullptr;
};

}  // namespace

std::string print_program(const Graph& graph) { return Printer(graph).print(); }

}  // namespace tilewright::gen::mlir
