#include "program/mlir/import/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "program/limits.h"
#include "program/mlir/import/import.h"
#include "program/mlir/text/census.h"

namespace tilewright::gen::mlir {
namespace {

Value of(Tensor tensor) { return {tensor, nullptr}; }
Value of(Scalar scalar) { return {nullptr, scalar}; }

bool is_weight(const Outline& file, const BlockArgument& argument) {
  const auto found = argument.attributes.find(kConstantAttribute);
  return found != argument.attributes.end() && file.resolve(found->second).peek_word() != "false";
}

}  // namespace

Graph import_program(std::string path, std::string text, std::string_view name) {
  const auto source = std::make_shared<const Source>(std::move(path), std::move(text));
  const Outline file(*source);
  const FunctionEntry& entry = file.entry_point(name);
  GraphBuilder builder(source, unescape(entry.name), Location{entry.at});
  Importer(file, builder).import_entry_point(entry);
  return std::move(builder).finish();
}

void Importer::import_entry_point(const FunctionEntry& entry) {
  std::vector<const FunctionEntry*> callers = {&entry};
  try {
    survey(callers);
  } catch (const InputError& error) {
    throw InputError(error.what() + unsupported_notes(file_, entry));
  }
  const Function& function = functions_.at(&entry);
  Values arguments;
  for (const BlockArgument& argument : function.body.arguments) {
    const Origin origin{Location{argument.definition.at}, argument.definition.name};
    arguments.push_back(builder_.parameter(origin, argument.type, is_weight(file_, argument)));
  }
  const Values results = import_function(entry, arguments);
  for (std::size_t i = 0; i < results.size(); ++i) builder_.result(results[i], function.result_types[i]);
}

Importer::Values Importer::import_function(const FunctionEntry& entry, const Values& arguments) {
  const Function& function = functions_.at(&entry);
  frames_.push_back({&entry});
  // A function called from a region is part of that region.
  if (frames_.size() > 1) frames_.back().enclosing = frames_[frames_.size() - 2].enclosing;
  const std::vector<Typed> returned = import_block(function.body, arguments, function.at, "func.return");
  frames_.pop_back();
  const Offset at = function.body.operations.back().at;
  if (returned.size() != function.result_types.size()) {
    fail(at, fmt::format("@{} has {} results, but returns {}", function.name, function.result_types.size(),
                         returned.size()));
  }
  Values results;
  for (std::size_t i = 0; i < returned.size(); ++i) {
    if (returned[i].type != function.result_types[i]) {
      fail(at, fmt::format("result {} of @{} is {}, but it returns {}", i, function.name,
                           function.result_types[i].text(), returned[i].type.text()));
    }
    results.push_back(returned[i].value);
  }
  return results;
}

std::vector<Importer::Typed> Importer::import_block(const Block& block, const Values& arguments, Offset at,
                                                    std::string_view terminator) {
  if (block.operations.empty() || block.operations.back().name != terminator) {
    fail(block.operations.empty() ? at : block.operations.back().at,
         fmt::format("this block must end with {}", terminator));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    define(block.arguments[i].definition, {{arguments[i], block.arguments[i].type}});
  }
  for (std::size_t i = 0; i + 1 < block.operations.size(); ++i) import_operation(block.operations[i]);
  std::vector<Typed> results;
  for (const Use& use : block.operations.back().groups[0]) results.push_back(look_up(use));
  for (const BlockArgument& argument : block.arguments) frames_.back().names.erase(argument.definition.name);
  for (std::size_t i = 0; i + 1 < block.operations.size(); ++i) {
    for (const Definition& definition : block.operations[i].results)
      frames_.back().names.erase(definition.name);
  }
  return results;
}

std::vector<Scalar> Importer::import_region(const Operation& op, const std::vector<Scalar>& arguments,
                                            std::size_t loops) {
  if (!op.region || op.region->arguments.size() != arguments.size()) {
    fail(op.at, fmt::format("{} needs a region with {} arguments", op.name, arguments.size()));
  }
  Values values;
  for (const BlockArgument& argument : op.region->arguments) {
    const StaticType expected{arguments[values.size()]->type, false, {}};
    if (argument.type != expected)
      fail(argument.definition.at, fmt::format("this must be {}", expected.text()));
    values.push_back(of(arguments[values.size()]));
  }
  frames_.back().enclosing = &op;
  frames_.back().loops = loops;
  const std::vector<Typed> yielded = import_block(
      *op.region, values, op.at, op.family == Family::structured ? "linalg.yield" : "tensor.yield");
  frames_.back().enclosing = nullptr;
  frames_.back().loops = 0;
  std::vector<Scalar> results;
  for (const Typed& result : yielded) {
    if (!result.value.scalar) fail(op.region->operations.back().at, "a region must yield scalars");
    results.push_back(result.value.scalar);
  }
  return results;
}

void Importer::import_operation(const Operation& op) {
  const bool makes_tensor = op.family == Family::structured || op.region ||
                            std::ranges::any_of(op.result_types, &StaticType::is_tensor);
  if (makes_tensor && op.family != Family::constant && frames_.back().enclosing) {
    fail(op.at,
         fmt::format("{} on tensors is not supported inside {}", op.name, frames_.back().enclosing->name));
  }
  const Values values = dispatch(op);
  const bool has_literal_type = op.family == Family::constant && op.result_types.empty();
  const std::vector<StaticType> types =
      has_literal_type ? std::vector{constants_.at(attribute(op, "value")).second} : op.result_types;
  if (types.size() != values.size()) {
    fail(op.at,
         fmt::format("{} has {} results here, but {} result types", op.name, values.size(), types.size()));
  }
  std::vector<Typed> results;
  for (std::size_t i = 0; i < values.size(); ++i)
    results.push_back({builder_.refine(Location{op.at}, values[i], types[i]), types[i]});
  auto next = results.begin();
  for (const Definition& definition : op.results) {
    if (definition.count > results.end() - next)
      fail(definition.at, fmt::format("{} has no such result", op.name));
    define(definition, {next, next + definition.count});
    next += definition.count;
  }
  if (!op.results.empty() && next != results.end()) fail(op.at, "some of these results have no name");
}

Importer::Values Importer::dispatch(const Operation& op) {
  switch (op.family) {
    case Family::constant: return {constant(op)};
    case Family::scalar: return {scalar_operation(op)};
    case Family::affine: return {of(affine(op))};
    case Family::call: return call(op);
    case Family::assertion: assertion(op); return {};
    case Family::index: return {of(loop_index(op))};
    case Family::structured: return structured(op);
    case Family::pack: return {of(pack(op))};
    case Family::pad: return {of(pad(op))};
    case Family::empty:
    case Family::generate: return {of(declared(op))};
    case Family::dim: return {of(dim(op))};
    case Family::extract: return {of(extract(op))};
    case Family::cast: return {of(tensor(operands(op, 1)[0]))};
    case Family::slice: return {of(slice(op))};
    case Family::reshape: return {of(reshape(op))};
    case Family::to_shape: return {of(to_shape(op))};
    case Family::concat: return {of(concat(op))};
    case Family::elements: return {of(from_elements(op))};
    case Family::splat: return {of(splat(op))};
    case Family::insert: return {of(insert(op))};
    case Family::terminator: break;
  }
  fail(op.at, fmt::format("{} must be the last operation of its block", op.name));
}

void Importer::define(const Definition& definition, std::vector<Typed> values) {
  if (!frames_.back().names.emplace(definition.name, std::move(values)).second) {
    fail(definition.at, fmt::format("%{} is defined already", definition.name));
  }
}

Importer::Values Importer::call(const Operation& op) {
  const FunctionEntry& callee = callee_of(op, *frames_.back().function);
  const Function& function = functions_.at(&callee);
  const std::string_view name = function.name;
  Values arguments;
  for (const Use& use : operands(op, function.body.arguments.size())) {
    const StaticType& expected = function.body.arguments[arguments.size()].type;
    if (look_up(use).type != expected) fail(use.at, fmt::format("@{} takes {} here", name, expected.text()));
    arguments.push_back(look_up(use).value);
  }
  if (op.result_types != function.result_types) fail(op.at, fmt::format("@{} has other result types", name));
  return import_function(callee, arguments);
}

const Importer::Typed& Importer::look_up(const Use& use) {
  const auto found = frames_.back().names.find(use.name);
  if (found == frames_.back().names.end()) fail(use.at, fmt::format("%{} is not defined", use.name));
  if (use.number >= std::ssize(found->second))
    fail(use.at, fmt::format("%{} has no result #{}", use.name, use.number));
  const Typed& typed = found->second[use.number];
  if (use.type && *use.type != typed.type) {
    fail(use.at, fmt::format("%{} is {}, but is used as {}", use.name, typed.type.text(), use.type->text()));
  }
  return typed;
}

Tensor Importer::tensor(const Use& use) {
  const Typed& typed = look_up(use);
  if (!typed.value.tensor)
    fail(use.at, fmt::format("expected a tensor, but %{} is {}", use.name, typed.type.text()));
  return typed.value.tensor;
}

Scalar Importer::scalar(const Use& use) {
  if (use.name.empty()) return scalars_.size(use.number);
  const Typed& typed = look_up(use);
  if (!typed.value.scalar)
    fail(use.at, fmt::format("expected a scalar, but %{} is {}", use.name, typed.type.text()));
  return typed.value.scalar;
}

std::vector<Scalar> Importer::indices(std::span<const Use> uses) {
  std::vector<Scalar> values;
  for (const Use& use : uses) {
    values.push_back(scalar(use));
    if (values.back()->type != Element::index) fail(use.at, fmt::format("%{} must be an index", use.name));
  }
  return values;
}

Scalar Importer::size(const Use& use) {
  const Scalar value = scalar(use);
  builder_.verifier().require_size(Location{use.at}, std::string("%").append(use.name), value);
  return value;
}

Shape Importer::sizes(const std::vector<Use>& uses) {
  Shape shape;
  for (const Use& use : uses) shape.push_back(size(use));
  return shape;
}

const std::vector<Use>& Importer::operands(const Operation& op, std::size_t count) {
  if (op.groups[0].size() != count) {
    fail(op.at, fmt::format("{} takes {} operands here, not {}", op.name, count, op.groups[0].size()));
  }
  return op.groups[0];
}

const StaticType& Importer::result_type(const Operation& op) {
  if (op.result_types.size() != 1) fail(op.at, fmt::format("{} has one result", op.name));
  return op.result_types[0];
}

Offset Importer::attribute(const Operation& op, std::string_view key) {
  const std::optional<Offset> at = op.attribute(key);
  if (!at) fail(op.at, fmt::format("{} needs the attribute {}", op.name, key));
  return *at;
}

Dims Importer::read_dims(Offset at) {
  Dims dims;
  for (const std::int64_t value : read_integers(file_, at)) {
    if (static_cast<int>(value) != value || dims.size() > 4 * kMaxTensorRank)
      fail(at, "these are not dimensions");
    dims.push_back(static_cast<int>(value));
  }
  return dims;
}

int Importer::read_axis(const Operation& op, std::string_view key, std::size_t rank) {
  const Offset at = attribute(op, key);
  const std::int64_t axis = file_.resolve(at).integer();
  if (axis < 0 || std::cmp_greater_equal(axis, rank))
    fail(at, fmt::format("{}: a tensor of rank {} has no dimension {}", op.name, rank, axis));
  return static_cast<int>(axis);
}

Site Importer::site(const Operation& op) {
  if (const std::optional<Offset> at = op.attribute(kNameAttribute))
    return {{Location{op.at}, file_.resolve(*at).string(), true}, op.name};
  return {{Location{op.at}, op.results.empty() ? "" : op.results[0].name}, op.name};
}

}  // namespace tilewright::gen::mlir
