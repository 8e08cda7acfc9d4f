#include "program/mlir/text/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/quote.h"
#include "program/mlir/text/generic_writer.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/scanner.h"

namespace tilewright::gen::mlir {
namespace {

std::string list_text(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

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
  // In linalg.contract each loop indexes two operands at least, and none twice. One at least is summed.
  return op.maps[2].size() < op.loops.size() && std::ranges::all_of(
                                                    identity_dims(op.loops.size()),
                                                    [&](int loop) {
                                                      std::vector<std::ptrdiff_t> counts;
                                                      for (const IndexingMap& map : op.maps)
                                                        counts.push_back(std::ranges::count(map, loop));
                                                      return std::ranges::max(counts) == 1 &&
                                                             std::ranges::count(counts, 1) >= 2;
                                                    });
}

// The windows that are not printed, because only contractions and reductions read them. Those have the steps
// in their own indexing maps.
std::unordered_set<Tensor> folded_windows(const Graph& graph, const std::vector<Tensor>& nodes) {
  std::unordered_map<Tensor, int> uses = count_uses(graph, nodes);
  std::unordered_set<Tensor> folded;
  for (const Tensor node : nodes) {
    const auto* reduce = node->as<node::Reduce>();
    const std::size_t mapped = reduce ? reduce->maps.size() : node->as<node::Contraction>() ? 2 : 0;
    for (const Tensor input : std::span(node->inputs).first(mapped)) {
      const auto* windows = input->as<node::Windows>();
      if (windows && is_static(windows->steps) && !is_statically_empty(input->shape) && --uses[input] == 0)
        folded.insert(input);
    }
  }
  return folded;
}

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), out_(graph) {}

  std::string print() {
    const std::vector<Tensor> nodes = graph_.live_nodes();
    folded_ = folded_windows(graph_, nodes);
    for (const Tensor node : nodes) {
      if (folded_.contains(node)) continue;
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
  std::string symbol() const { return is_word(graph_.name) ? graph_.name : quote(graph_.name); }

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
  Operand empty(const Shape& shape) { return {out_.empty(node_->type, shape), type_with(shape)}; }
  Operand destination() { return empty(node_->shape); }

  // Defines the current node, under its own name where that is free.
  std::string define(std::string_view operation, std::size_t results = 1) {
    return out_.define(operation, node_->origin.is_labelled ? "" : node_->origin.name, results);
  }
  std::string type() const { return type_of(node_).text(); }
  std::string label() const {
    if (!node_->origin.is_labelled) return "";
    // A label from MLIR still has its escapes.
    const std::string_view name = node_->origin.name;
    return "tilewright.name = " + (graph_.is_model ? quote(name) : fmt::format("\"{}\"", name));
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

  Access whole() const { return accesses_of(identity_dims(node_->rank())); }

  std::string define(Generic generic) {
    generic.attribute = label();
    return define(generic_text(out_, scalars(), generic), generic.outs.size());
  }

  // The source of `tensor`, which is windows with constant steps, as loops read it through them.
  Generic::Accessed through_windows(Tensor tensor, const IndexingMap& map) {
    const auto& [dims, steps] = *tensor->as<node::Windows>();
    const Tensor source = tensor->inputs[0];
    Generic::Accessed result{operand(source), Access(source->rank())};
    for (std::size_t i = 0; i < dims.size(); ++i) {
      if (!steps[i]->is(0)) result.access[dims[i]].terms.push_back({map[i], steps[i]->value});
    }
    // A loop that indexes a dimension by itself must run along all of it, so any more is sliced off.
    Shape sizes = source->shape;
    for (std::size_t i = 0; i < dims.size(); ++i) {
      if (!steps[i]->is(1) || result.access[dims[i]].terms.size() != 1) continue;
      result.access[dims[i]] = {map[i]};
      sizes[dims[i]] = tensor->shape[i];
    }
    if (sizes != source->shape) result.operand = corner(result.operand, sizes);
    return result;
  }

  Generic::Accessed accessed(Tensor tensor, const IndexingMap& map) {
    if (folded_.contains(tensor)) return through_windows(tensor, map);
    return {operand(tensor), accesses_of(map)};
  }

  // The first inputs of the current node, one for each map.
  std::vector<Generic::Accessed> accessed_inputs(std::span<const IndexingMap> maps) {
    std::vector<Generic::Accessed> ins;
    for (const IndexingMap& map : maps) ins.push_back(accessed(node_->inputs[ins.size()], map));
    return ins;
  }

  void print_assertion(const Check& check) {
    if (check.condition)
      return out_.line(fmt::format(fmt::runtime(assertion_format(check)), out_.name(check.condition)));
    node_ = check.elements;
    out_.define(generic_text(out_, scalars(),
                             {node_->shape,
                              {},
                              {{operand(node_), whole()}},
                              {scalars().input(0, Element::i1)},
                              label(),
                              assertion_format(check)}));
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
      text.append("\"0x").append(2 * bytes.size(), '0');
      char* digit = text.data() + text.size() - 2 * bytes.size();
      for (const char byte : bytes) {
        *digit++ = "0123456789ABCDEF"[(byte >> 4) & 15];
        *digit++ = "0123456789ABCDEF"[byte & 15];
      }
      text += '"';
    }
    return define(text.append("> : ").append(type()));
  }

  std::string fill_text(Scalar value, std::string_view attributes) {
    const std::string ins = operands_text("ins", {{out_.name(value), {node_->type, false, {}}}});
    return fmt::format("linalg.fill{}{}{} -> {}", attributes, ins, operands_text("outs", {destination()}),
                       type());
  }

  std::string print_generate(Scalar value) {
    const std::string sizes = out_.dynamic_sizes(node_->shape);
    const std::string ending = fmt::format("tensor.yield {{}} : {}", name_of(node_->type));
    return define(fmt::format("tensor.generate {}{}{}{} : {}", sizes, sizes.empty() ? "" : " ",
                              out_.region(indices(), {value}, ending), attributes(), type()));
  }

  std::string print(const node::Map& map) {
    if (!map.body->varies()) return define(fill_text(map.body, attributes()));
    if (node_->inputs.empty()) return print_generate(map.body);
    std::vector<Operand> ins;
    for (const Tensor input : node_->inputs) ins.push_back(operand(input));
    const Operand out = destination();
    const IndexingMap& first = map.maps[0];
    const bool keeps_order = std::ranges::adjacent_find(first, std::greater_equal()) == first.end();
    const std::optional<Dims> permutation = transpose_permutation(*node_);
    if (!is_plain_copy(*node_) || (!keeps_order && !permutation))
      return define(Generic{node_->shape, accessed_inputs(map.maps), {{out, whole()}}, {map.body}});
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
    const Tensor lhs = node_->inputs[0];
    const Tensor rhs = node_->inputs[1];
    const Operand out = cast(operand(node_->inputs[2]), type_of(node_));
    std::string_view name = op.spelling;
    // Another reader's word means nothing to MLIR, and neither does that of a convolution with these maps.
    if (name != "linalg.generic" && name != "linalg.contract" && standard_maps(name).empty())
      name = contraction_named_for(op.maps);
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
    const bool signs_agree =
        (op.lhs_unsigned || lhs->type == node_->type) && (op.rhs_unsigned || rhs->type == node_->type);
    const bool can_be_named =
        takes_options ? (!is_unsigned || signs_agree) && allows_maps(name, op) : !is_unsigned && is_standard;
    const auto has_indices = [](Tensor input) { return input->type == Element::index; };
    if (!can_be_named || folded_.contains(lhs) || folded_.contains(rhs) ||
        std::ranges::any_of(node_->inputs, has_indices)) {
      ScalarPool& s = scalars();
      const Scalar product = s.mul(s.convert(s.input(0, lhs->type), node_->type, op.lhs_unsigned),
                                   s.convert(s.input(1, rhs->type), node_->type, op.rhs_unsigned));
      return define(Generic{op.loops,
                            accessed_inputs(std::span(op.maps).first(2)),
                            {{out, accesses_of(op.maps[2])}},
                            {s.add(s.input(2, node_->type), product)}});
    }
    std::vector<Access> accesses(op.maps.size());
    std::ranges::transform(op.maps, accesses.begin(), accesses_of);
    return define(fmt::format(
        "{}{}{}{}{} -> {}", name, is_standard ? "" : " " + maps_text(accesses, op.loops.size()),
        attributes({is_unsigned ? "cast = #linalg.type_fn<cast_unsigned>" : ""}),
        operands_text("ins", {operand(lhs), operand(rhs)}), operands_text("outs", {out}), type()));
  }

  std::string print(const node::Reduce& reduce) {
    Generic generic{reduce.loops, accessed_inputs(reduce.maps), {}, reduce.bodies};
    for (const Tensor start : std::span(node_->inputs).subspan(reduce.maps.size()))
      generic.outs.push_back(
          {cast(operand(start), {start->type, true, static_extents(node_->shape)}), whole()});
    return define(std::move(generic));
  }

  // linalg has no scan. So each element reduces its whole line, but for what comes after it.
  std::string print(const node::Scan& scan) {
    ScalarPool& s = scalars();
    const Element element = node_->type;
    const bool adds = scan.op == ScalarOp::addf || scan.op == ScalarOp::addi;
    // Adding to -0.0 keeps the sign of a zero.
    const Scalar neutral = s.constant(element, is_float(element) ? encode_float(adds ? -0.0 : 1, element)
                                               : adds            ? 0
                                                                 : 1);
    const Operand start = {out_.define(fill_text(neutral, "")), type_of(node_)};
    IndexingMap line = identity_dims(node_->rank());
    line[scan.axis] = static_cast<int>(node_->rank());
    const Scalar so_far = s.input(1, element);
    const Scalar body = s.select(s.compare(IntPredicate::sle, s.index(node_->rank()), s.index(scan.axis)),
                                 s.binary(scan.op, so_far, s.input(0, element)), so_far);
    return define(Generic{concatenate({node_->shape, {node_->shape[scan.axis]}}),
                          accessed_inputs({&line, 1}),
                          {{start, whole()}},
                          {body}});
  }

  std::string print(const node::Windows& windows) {
    if (is_statically_empty(node_->shape)) return destination().name;
    ScalarPool& s = scalars();
    if (is_static(windows.steps)) {
      return define(Generic{node_->shape,
                            {through_windows(node_, identity_dims(node_->rank()))},
                            {{destination(), whole()}},
                            {s.input(0, node_->type)}});
    }
    const Tensor source = node_->inputs[0];
    std::vector<Scalar> position(source->rank(), s.size(0));
    for (std::size_t i = 0; i < windows.dims.size(); ++i)
      position[windows.dims[i]] = s.add(position[windows.dims[i]], s.mul(s.index(i), windows.steps[i]));
    return print_generate(s.make({ScalarOp::extract, node_->type, 0, source, position}));
  }

  std::string print(const node::Concat& concat) {
    std::vector<std::string> names;
    std::vector<std::string> types;
    for (const Tensor part : node_->inputs) {
      names.push_back(out_.name(part));
      types.push_back(type_of(part).text());
    }
    return define(fmt::format("tensor.concat dim({}) {}{} : ({}) -> {}", concat.axis, fmt::join(names, ", "),
                              attributes(), fmt::join(types, ", "), type()));
  }

  std::string print_pad(const Operand& source, const node::Pad& pad) {
    const std::string low = out_.mixed_list(pad.low);
    const std::string high = out_.mixed_list(pad.high);
    return define(fmt::format(
        "tensor.pad {}{} low{} high{} {} : {} to {}", source.name, pad.nofold ? " nofold" : "", low, high,
        out_.region(indices(), {pad.value}, fmt::format("tensor.yield {{}} : {}", name_of(node_->type))),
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
    if (tight != node_->inputs[0]->shape) source = corner(source, tight);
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
  // The slice of `source` that starts at its first element.
  Operand corner(const Operand& source, const Shape& sizes) {
    const auto all = [&](int value) { return Shape(sizes.size(), scalars().size(value)); };
    const StaticType type{source.type.element, true, static_extents(sizes)};
    return {out_.define(slice_text(source, {all(0), sizes, all(1), {}}, type)), type};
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
  std::unordered_set<Tensor> folded_;
  Tensor node_ = nullptr;
};

}  // namespace

std::string print_program(const Graph& graph) { return Printer(graph).print(); }

}  // namespace tilewright::gen::mlir
