// Describes each linalg operation as a loop nest.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "program/limits.h"
#include "program/mlir/import/importer.h"

namespace tilewright::gen::mlir {
namespace {

// Nothing unless every step is forward.
std::optional<Position> position_from(const std::optional<LinearForm>& form) {
  if (!form || form->constant < 0) return std::nullopt;
  Position position{.fixed = form->constant};
  for (const int loop : identity_dims(form->factors.size())) {
    if (form->factors[loop] < 0) return std::nullopt;
    if (form->factors[loop] > 0) position.terms.push_back({loop, form->factors[loop]});
  }
  const bool is_loop = position.fixed == 0 && position.terms.size() == 1 && position.terms[0].step == 1;
  return is_loop ? Position{position.terms[0].loop} : position;
}

}  // namespace

Importer::Values Importer::structured(const Operation& op) {
  const std::vector<Use>& outs = op.groups[1];
  if (outs.empty() || (outs.size() > 1 && op.name != "linalg.generic" && op.name != "linalg.reduce")) {
    fail(op.at, fmt::format("{} cannot have {} outs", op.name, outs.size()));
  }
  if (op.groups[0].size() + outs.size() > kMaxMapInputs) {
    fail(op.at, fmt::format("an operation may have at most {} operands", kMaxMapInputs));
  }
  LoopNest nest{site(op)};
  Description description;
  for (const std::vector<Use>& group : op.groups) {
    for (const Use& use : group) {
      const Value value = &group == &outs ? Value{tensor(use), nullptr} : look_up(use).value;
      description.elements.push_back(value.scalar ? value.scalar
                                                  : scalars_.input(nest.operands.size(), value.tensor->type));
      if (value.tensor) nest.operands.push_back({value.tensor, {}});
    }
  }
  describe(op, description, nest);
  if (description.accesses.size() != description.elements.size()) {
    fail(op.at, fmt::format("{} has {} operands but {} indexing maps", op.name, description.elements.size(),
                            description.accesses.size()));
  }
  for (std::size_t i = 0; i < description.elements.size(); ++i) {
    const Scalar element = description.elements[i];
    if (element->op == ScalarOp::input) nest.operands[element->value].access = description.accesses[i];
    if (element->op != ScalarOp::input && !description.accesses[i].empty()) {
      fail(op.groups[0][i].at, fmt::format("{} needs a tensor here", op.name));
    }
  }
  if (nest.bodies.size() != outs.size())
    fail(op.at, fmt::format("{} must yield one value for each out", op.name));
  for (std::size_t i = 0; i < outs.size(); ++i) {
    if (nest.bodies[i]->type != tensor(outs[i])->type) {
      fail(outs[i].at, fmt::format("{} computes {}, but %{} holds {}", op.name, name_of(nest.bodies[i]->type),
                                   outs[i].name, name_of(tensor(outs[i])->type)));
    }
  }
  if (const Tensor layer = as_layer(op, description, nest)) return {{layer, nullptr}};
  Values results;
  for (const Tensor result : builder_.loop_nest(nest)) results.push_back({result, nullptr});
  return results;
}

void Importer::describe(const Operation& op, Description& description, LoopNest& nest) {
  if (const std::optional<Windowed> kind = windowed_named(op.name))
    return describe_windowed(op, *kind, description, nest);
  if (op.name == "linalg.reduce") return describe_reduce(op, description, nest);
  if (op.attribute("indexing_maps")) read_maps(op, description);
  if (op.name == "linalg.generic") return describe_generic(op, description, nest);
  if (op.name == "linalg.contract" || !standard_maps(op.name).empty())
    return describe_contraction(op, description, nest);
  describe_elementwise(op, description, nest);
}

Tensor Importer::as_layer(const Operation& op, const Description& description, const LoopNest& nest) {
  if (const std::optional<Windowed> kind = windowed_named(op.name))
    return kind->pooling.empty() ? convolution_layer(op, *kind, description, nest)
                                 : pooling_layer(op, *kind, nest);
  if (op.name != "linalg.softmax") return nullptr;
  // It was described as a copy, whose operands must agree in the same way.
  measure_loops(builder_.graph(), builder_.verifier(), nest);
  const Tensor source = tensor(op.groups[0][0]);
  return builder_.softmax(nest.site, source, read_axis(op, "dimension", source->rank()));
}

void Importer::read_maps(const Operation& op, Description& description) {
  for (const Offset at : read_array(file_, attribute(op, "indexing_maps"))) {
    const AffineMap map = read_affine_map(file_, at);
    if (map.symbols != 0 || (!description.accesses.empty() && map.dimensions != description.loops)) {
      fail(at, "indexing maps must all have the same dimensions, and no symbols");
    }
    if (map.dimensions > kMaxTensorRank)
      fail(at, fmt::format("an operation may have at most {} loops", kMaxTensorRank));
    description.loops = map.dimensions;
    Access& access = description.accesses.emplace_back();
    for (const std::vector<AffineTerm>& terms : map.results) {
      const std::optional<Position> position = position_from(linear_form(terms, map.dimensions));
      if (!position) {
        fail(at, fmt::format("{}: this indexing map is not supported; it may only add dimensions, their "
                             "positive multiples and a constant that is not negative",
                             op.name));
      }
      access.push_back(*position);
    }
  }
}

void Importer::describe_generic(const Operation& op, const Description& description, LoopNest& nest) {
  for (const Offset at : read_array(file_, attribute(op, "iterator_types"))) {
    const std::string_view kind = read_enumerator(file_, at);
    if (kind != "parallel" && kind != "reduction")
      fail(at, fmt::format("'{}' loops are not supported", kind));
    nest.is_reduction.push_back(kind == "reduction");
  }
  if (nest.is_reduction.size() != description.loops) {
    fail(op.at, fmt::format("linalg.generic has {} iterator_types, but its indexing_maps have {} dimensions",
                            nest.is_reduction.size(), description.loops));
  }
  nest.bodies = import_region(op, description.elements, description.loops);
  nest.assertions = std::exchange(assertions_, {});
}

void Importer::describe_reduce(const Operation& op, Description& description, LoopNest& nest) {
  const std::size_t count = op.groups[1].size();
  description.loops = tensor(operands(op, count)[0])->rank();
  const Offset at = attribute(op, "dimensions");
  const Dims axes = read_dims(at);
  const Dims all = identity_dims(description.loops);
  Dims kept = all;
  if (std::erase_if(kept, [&](int d) { return position_of(axes, d) >= 0; }) != axes.size())
    fail(at, fmt::format("linalg.reduce: dimensions must be distinct and below {}", all.size()));
  description.accesses.resize(count, accesses_of(all));
  description.accesses.resize(2 * count, accesses_of(kept));
  for (const int loop : all) nest.is_reduction.push_back(position_of(axes, loop) >= 0);
  nest.bodies = import_region(op, description.elements, description.loops);
  nest.assertions = std::exchange(assertions_, {});
}

bool Importer::casts_unsigned(const Operation& op) {
  const std::optional<Offset> at = op.attribute("cast");
  if (!at) return false;
  const std::string_view name = read_enumerator(file_, *at);
  if (name != "cast_signed" && name != "cast_unsigned") fail(*at, "expected cast_signed or cast_unsigned");
  return name == "cast_unsigned";
}

void Importer::describe_contraction(const Operation& op, Description& description, LoopNest& nest) {
  const bool is_quantized = op.name.starts_with("linalg.quantized");
  operands(op, is_quantized ? 4 : 2);
  if (description.accesses.empty()) {
    for (const IndexingMap& map : standard_maps(op.name)) {
      description.accesses.push_back(accesses_of(map));
      for (const int loop : map) description.loops = std::max<std::size_t>(description.loops, loop + 1);
    }
    if (is_quantized) description.accesses.insert(description.accesses.end() - 1, 2, Access());
  }
  // A loop that indexes the result is parallel, whatever this says.
  nest.is_reduction.assign(description.loops, true);
  nest.bodies = {multiply_add(op, description.elements)};
}

Scalar Importer::multiply_add(const Operation& op, const std::vector<Scalar>& elements) {
  const Scalar sum = elements.back();
  const auto widen = [&](std::size_t i) {
    return scalars_.convert(elements[i], sum->type, casts_unsigned(op));
  };
  const auto factor = [&](std::size_t i) {
    return elements.size() > 3 ? scalars_.sub(widen(i), widen(i + 2)) : widen(i);
  };
  return apply_kind(op, "add", {sum, scalars_.mul(factor(0), factor(1))}, sum->type);
}

void Importer::describe_elementwise(const Operation& op, Description& description, LoopNest& nest) {
  const std::size_t rank = nest.operands.back().tensor->rank();
  if (description.accesses.empty()) {
    description.loops = rank;
    for (const Scalar element : description.elements) {
      description.accesses.push_back(accesses_of(identity_dims(element->op == ScalarOp::input ? rank : 0)));
    }
  }
  if (op.name == "linalg.transpose") {
    const Dims permutation = read_dims(attribute(op, "permutation"));
    if (!is_permutation(permutation, rank)) {
      fail(attribute(op, "permutation"),
           fmt::format("linalg.transpose: this is not a permutation of {} dimensions", rank));
    }
    description.accesses[0] = accesses_of(inverse(permutation));
  } else if (op.name == "linalg.broadcast") {
    const Dims added = read_dims(attribute(op, "dimensions"));
    Dims kept = identity_dims(rank);
    if (std::erase_if(kept, [&](int d) { return position_of(added, d) >= 0; }) != added.size()) {
      fail(attribute(op, "dimensions"),
           fmt::format("linalg.broadcast: dimensions must be distinct and below {}", rank));
    }
    description.accesses[0] = accesses_of(kept);
  }
  nest.is_reduction.assign(description.loops, false);
  const std::vector<Scalar> inputs(description.elements.begin(), description.elements.end() - 1);
  if (op.name != "linalg.map") {
    nest.bodies = {elementwise_body(op, inputs, description.elements.back()->type)};
    return;
  }
  // Up to MLIR 21, its region has no argument for the out.
  const bool takes_out = op.region && op.region->arguments.size() > inputs.size();
  nest.bodies = import_region(op, takes_out ? description.elements : inputs, description.loops);
  nest.assertions = std::exchange(assertions_, {});
}

Scalar Importer::elementwise_body(const Operation& op, const std::vector<Scalar>& inputs, Element type) {
  std::string_view name = op.name.substr(std::string_view("linalg.").size());
  if (name == "fill" || name == "copy" || name == "transpose" || name == "broadcast" || name == "softmax") {
    operands(op, 1);
    return name == "fill" || name == "copy" ? scalars_.convert(inputs[0], type, casts_unsigned(op))
                                            : inputs[0];
  }
  if (name == "elementwise") name = read_enumerator(file_, attribute(op, "kind"));
  std::vector<Scalar> arguments = inputs;
  if (name == "square" || name == "reciprocal") {
    operands(op, 1);
    const Scalar one = scalars_.constant(type, is_float(type) ? encode_float(1, type) : 1);
    arguments.insert(arguments.begin(), name == "square" ? inputs[0] : one);
  }
  return apply_kind(op, name, arguments, type);
}

Scalar Importer::apply_kind(const Operation& op, std::string_view name, const std::vector<Scalar>& operands,
                            Element type) {
  const ElementwiseKind* kind = elementwise_kind(name);
  if (!kind) fail(op.at, fmt::format("{}: the kind '{}' is not supported", op.name, name));
  // linalg adds booleans by `or`.
  const ScalarOp on_integers = type == Element::i1 && name == "add" ? ScalarOp::ori : kind->on_integers;
  return builder_.apply(unnamed_site(op), is_float(type) ? kind->on_floats : on_integers, operands, type);
}

}  // namespace tilewright::gen::mlir
