// Prints maps, contractions, reductions, scans and windows.
#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/quote.h"
#include "program/mlir/text/node_printer.h"
#include "program/mlir/text/operations.h"

namespace tilewright::gen::mlir {
namespace {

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

}  // namespace

std::string Printer::define(Generic generic) {
  generic.attribute = label();
  return define(generic_text(out_, scalars(), generic), generic.outs.size());
}

Generic::Accessed Printer::through_windows(Tensor tensor, const IndexingMap& map) {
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

Generic::Accessed Printer::accessed(Tensor tensor, const IndexingMap& map) {
  if (folded_.contains(tensor)) return through_windows(tensor, map);
  return {operand(tensor), accesses_of(map)};
}

std::vector<Generic::Accessed> Printer::accessed_inputs(std::span<const IndexingMap> maps) {
  std::vector<Generic::Accessed> ins;
  for (const IndexingMap& map : maps) ins.push_back(accessed(node_->inputs[ins.size()], map));
  return ins;
}

void Printer::print_assertion(const Check& check) {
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

std::string Printer::fill_text(Scalar value, std::string_view attributes) {
  const std::string ins = operands_text("ins", {{out_.name(value), {node_->type, false, {}}}});
  return fmt::format("linalg.fill{}{}{} -> {}", attributes, ins, operands_text("outs", {destination()}),
                     type());
}

std::string Printer::print_generate(Scalar value) {
  const std::string sizes = out_.dynamic_sizes(node_->shape);
  const std::string ending = fmt::format("tensor.yield {{}} : {}", name_of(node_->type));
  return define(fmt::format("tensor.generate {}{}{}{} : {}", sizes, sizes.empty() ? "" : " ",
                            out_.region(indices(), {value}, ending), attributes(), type()));
}

std::string Printer::print(const node::Map& map) {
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

std::string Printer::print(const node::Contraction& op) {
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
  return define(
      fmt::format("{}{}{}{}{} -> {}", name, is_standard ? "" : " " + maps_text(accesses, op.loops.size()),
                  attributes({is_unsigned ? "cast = #linalg.type_fn<cast_unsigned>" : ""}),
                  operands_text("ins", {operand(lhs), operand(rhs)}), operands_text("outs", {out}), type()));
}

std::string Printer::print(const node::Reduce& reduce) {
  Generic generic{reduce.loops, accessed_inputs(reduce.maps), {}, reduce.bodies};
  for (const Tensor start : std::span(node_->inputs).subspan(reduce.maps.size()))
    generic.outs.push_back(
        {cast(operand(start), {start->type, true, static_extents(node_->shape)}), whole()});
  return define(std::move(generic));
}

// linalg has no scan. So each element reduces its whole line, but for what comes after it.
std::string Printer::print(const node::Scan& scan) {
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

std::string Printer::print(const node::Windows& windows) {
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

}  // namespace tilewright::gen::mlir
