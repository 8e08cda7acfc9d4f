#include "program/onnx/import/nodes.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/limits.h"
#include "program/onnx/import/order.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

constexpr Operator kIf = {"If", "b", "then_branch else_branch", nullptr};

}  // namespace

NodeImporter::NodeImporter(const ModelProto& model, const ReadOptions& options, GraphBuilder& builder,
                           Places& places, Findings& findings)
    : model_(model), options_(options), builder_(builder), places_(places), findings_(findings) {
  for (const FunctionProto& function : model.functions) {
    if (!functions_.emplace(std::tuple(function.domain, function.body.name, function.overload), &function)
             .second)
      places.fail(places.add("function", function.body.name).at, "it is defined twice");
  }
}

std::vector<MaybeOperand> NodeImporter::import(Bindings inputs) {
  return import_graph(model_.graph, {std::move(inputs), model_.opset.value_or(0)});
}

NodeImporter::Scope* NodeImporter::Scope::owner_of(std::string_view name) {
  if (values.contains(name) || initializers.contains(name)) return this;
  return outer ? outer->owner_of(name) : nullptr;
}

NodeImporter::Operands NodeImporter::import_graph(const GraphProto& graph, Scope scope) {
  node_count_ += graph.nodes.size();
  if (node_count_ > kMaxOperations)
    places_.fail(
        builder_.graph().at,
        fmt::format("a model may have at most {} nodes, once its functions are inlined", kMaxOperations));
  if (scope.depth > kMaxNesting)
    places_.fail(places_.add("function", graph.name).at,
                 fmt::format("it calls itself, or calls are nested over {} deep", kMaxNesting));
  for (const TensorProto& initializer : graph.initializers)
    scope.initializers[initializer.name] = &initializer;
  for (const std::string_view name : graph.sparse_initializers) scope.initializers[name] = nullptr;

  const auto is_outer = [&](std::string_view name) { return scope.outer && scope.outer->owner_of(name); };
  for (const NodeProto* node : needed_nodes(graph, places_, is_outer)) {
    const Origin origin = places_.add(*node);
    Operands outputs;
    try {
      outputs = import_node(*node, origin, scope);
    } catch (const Unsupported& unsupported) {
      findings_.note(unsupported.what, origin.at);
    }
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      if (node->outputs[i].empty()) continue;
      if (!outputs.empty() && i >= outputs.size())
        places_.fail(origin.at, fmt::format("{} has no output {}", operator_name(*node), i));
      scope.values[node->outputs[i]] = outputs.empty() ? std::nullopt : outputs[i];
    }
  }
  Operands results;
  for (const ValueInfoProto& output : graph.outputs) results.push_back(value_of(output.name, scope));
  return results;
}

MaybeOperand NodeImporter::value_of(std::string_view name, Scope& scope) {
  Scope& owner = *scope.owner_of(name);
  const auto [value, is_unread] = owner.values.try_emplace(name);
  if (!is_unread) return value->second;
  const Origin origin = places_.add("initializer", name);
  try {
    const TensorProto* tensor = owner.initializers.at(name);
    if (!tensor) throw Unsupported{"sparse initializer"};
    value->second = constant_of(builder_, {origin}, *tensor, places_.path());
  } catch (const Unsupported& unsupported) {
    findings_.note(unsupported.what, origin.at);
  }
  return value->second;
}

Attributes NodeImporter::attributes_of(const NodeProto& node, Location at, const Scope& scope) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    const bool refers = !attribute.reference.empty();
    if (refers && !scope.attributes.contains(attribute.reference)) continue;
    if (!attributes.emplace(attribute.name, refers ? scope.attributes.at(attribute.reference) : &attribute)
             .second)
      places_.fail(at, fmt::format("it has the attribute {} twice", quoted_name(attribute.name)));
  }
  return attributes;
}

NodeImporter::Operands NodeImporter::import_node(const NodeProto& node, const Origin& origin, Scope& scope) {
  Operands inputs;
  for (const std::string_view name : node.inputs)
    inputs.push_back(name.empty() ? Operand() : value_of(name, scope));
  Attributes attributes = attributes_of(node, origin.at, scope);

  const Operator* op =
      node.domain.empty() && node.op_type == kIf.name ? &kIf : find_operator(node.domain, node.op_type);
  if (!op) {
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    if (function == functions_.end()) throw Unsupported{"operator " + operator_name(node)};
    return import_call(*function->second, origin.at, inputs, std::move(attributes), scope);
  }
  if (scope.opset < op->oldest_opset) {
    places_.fail(origin.at, fmt::format("it uses opset {}, but the oldest that is supported is {}; "
                                        "onnx.version_converter can upgrade the model",
                                        scope.opset, op->oldest_opset));
  }
  const std::vector<std::string> unsupported = unsupported_attributes(*op, attributes);
  for (const std::string& what : unsupported) findings_.note(what, origin.at);
  if (!unsupported.empty() || !std::ranges::all_of(inputs, &MaybeOperand::has_value)) return {};

  std::vector<Operand> known;
  for (const MaybeOperand& input : inputs) known.push_back(input.value_or(Operand()));
  Call call(builder_, options_, {origin, op->name}, scope.opset, std::move(known), std::move(attributes),
            node.outputs);
  check_inputs(*op, call);
  if (op == &kIf) return import_branch(call, scope);
  op->build(call);
  const std::vector<Operand> outputs = call.take_outputs();
  for (const Operand& output : outputs) builder_.verifier().require_type(origin.at, type_of(output.tensor));
  return {outputs.begin(), outputs.end()};
}

NodeImporter::Operands NodeImporter::import_call(const FunctionProto& function, Location at,
                                                 const Operands& inputs, Attributes attributes,
                                                 const Scope& scope) {
  const GraphProto& body = function.body;
  if (inputs.size() > body.inputs.size() || body.outputs.empty()) {
    places_.fail(at, fmt::format("the function {} has {} inputs and {} outputs, which does not fit this call",
                                 quoted_name(body.name), body.inputs.size(), body.outputs.size()));
  }
  for (const AttributeProto& attribute : function.defaults) attributes.emplace(attribute.name, &attribute);
  Bindings values;
  for (std::size_t i = 0; i < body.inputs.size(); ++i)
    values[body.inputs[i].name] = i < inputs.size() ? inputs[i] : Operand();
  Operands outputs = import_graph(body, {std::move(values), function.opset.value_or(scope.opset), nullptr,
                                         std::move(attributes), scope.depth + 1});
  if (std::ranges::any_of(outputs, [](const MaybeOperand& output) { return output && !output->tensor; }))
    places_.fail(at, "the function returns an input that this call leaves out");
  return outputs;
}

NodeImporter::Operands NodeImporter::import_branch(Call& call, Scope& scope) {
  const Scalar condition = call.scalar(0);
  if (!condition->is_constant())
    call.unsupported("whose condition is not a constant (--dim can make an extent one)");
  const GraphProto& branch =
      *call.attribute(condition->is(0) ? "else_branch" : "then_branch", AttributeProto::Type::graph).graph;
  if (!branch.inputs.empty() || branch.outputs.size() != call.output_count())
    call.fail(fmt::format("a branch must have no inputs and {} outputs", call.output_count()));
  return import_graph(branch, {{}, scope.opset, &scope, scope.attributes, scope.depth + 1});
}

}  // namespace tilewright::gen::onnx
