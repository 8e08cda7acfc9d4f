// Builds the nodes of a model. Calls of the model's own functions are inlined, and so is the branch that an
// If takes.
//
// It does not stop at something unsupported. It notes that, leaves the node's outputs unknown, and goes on to
// check as much of the later nodes as it can without their inputs.
#pragma once

#include <tuple>
#include <unordered_map>

#include "program/onnx/import/findings.h"
#include "program/onnx/import/places.h"
#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// Nothing if it comes from something unsupported.
using MaybeOperand = std::optional<Operand>;
using Bindings = std::unordered_map<std::string_view, MaybeOperand>;

class NodeImporter {
 public:
  NodeImporter(const ModelProto& model, const ReadOptions& options, GraphBuilder& builder, Places& places,
               Findings& findings);

  // The outputs of the model's graph.
  std::vector<MaybeOperand> import(Bindings inputs);

 private:
  struct Scope {
    Bindings values;
    std::int64_t opset;
    Scope* outer = nullptr;      // of a branch
    Attributes attributes = {};  // of the call, inside a function
    int depth = 0;
    // Each is read when it is first needed. A sparse one is null.
    std::unordered_map<std::string_view, const TensorProto*> initializers = {};

    // The innermost that defines `name`, or null.
    Scope* owner_of(std::string_view name);
  };
  using Operands = std::vector<MaybeOperand>;

  Operands import_graph(const GraphProto& graph, Scope scope);
  MaybeOperand value_of(std::string_view name, Scope& scope);
  Attributes attributes_of(const NodeProto& node, Location at, const Scope& scope) const;
  // These give no outputs if they are unknown.
  Operands import_node(const NodeProto& node, const Origin& origin, Scope& scope);
  Operands import_call(const FunctionProto& function, Location at, const Operands& inputs,
                       Attributes attributes, const Scope& scope);
  Operands import_branch(Call& call, Scope& scope);

  const ModelProto& model_;
  const ReadOptions& options_;
  GraphBuilder& builder_;
  Places& places_;
  Findings& findings_;
  // By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  std::size_t node_count_ = 0;
};

}  // namespace tilewright::gen::onnx
