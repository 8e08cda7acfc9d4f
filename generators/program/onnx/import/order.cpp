#include "program/onnx/import/order.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace tilewright::gen::onnx {
namespace {

// Its inputs, and the names that the graphs in its attributes take from outside themselves.
Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphProto& graph = *attribute.graph;
    std::unordered_set<std::string_view> known(graph.sparse_initializers.begin(),
                                               graph.sparse_initializers.end());
    for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
    for (const TensorProto& initializer : graph.initializers) known.insert(initializer.name);
    for (const NodeProto& inner : graph.nodes) known.insert(inner.outputs.begin(), inner.outputs.end());
    const auto note = [&](std::string_view name) {
      if (known.insert(name).second) names.push_back(name);
    };
    for (const NodeProto& inner : graph.nodes) std::ranges::for_each(names_read_by(inner), note);
    for (const ValueInfoProto& output : graph.outputs) note(output.name);
  }
  std::erase(names, "");
  return names;
}

class NodeSorter {
 public:
  NodeSorter(const GraphProto& graph, Places& places, const std::function<bool(std::string_view)>& is_outer)
      : graph_(graph), places_(places), is_outer_(is_outer), sources_(graph.nodes.size()) {}

  std::vector<const NodeProto*> needed() {
    define_names();
    find_sources();
    std::vector<bool> is_needed(graph_.nodes.size());
    for (const ValueInfoProto& output : graph_.outputs) {
      const std::optional<int> source = source_of(output.name);
      if (!source) places_.fail(places_.add("output", output.name).at, "nothing defines it");
      if (*source != kGiven) is_needed[*source] = true;
    }
    const Dims order = sorted();
    std::vector<const NodeProto*> result;
    for (const int node : std::views::reverse(order)) {
      if (!is_needed[node]) continue;
      result.push_back(&graph_.nodes[node]);
      for (const int source : sources_[node]) is_needed[source] = true;
    }
    std::ranges::reverse(result);
    return result;
  }

 private:
  static constexpr int kGiven = -1;  // in place of the number of the node that makes a value

  [[noreturn]] void fail(int node, std::string_view message) {
    places_.fail(places_.add(graph_.nodes[node]).at, message);
  }

  void define_names() {
    const auto define = [&](auto& names, std::string_view kind, std::string_view name) {
      if (!names.emplace(name, kGiven).second)
        places_.fail(places_.add(kind, name).at, "it is defined twice");
    };
    for (const TensorProto& initializer : graph_.initializers)
      define(makers_, "initializer", initializer.name);
    for (const std::string_view name : graph_.sparse_initializers) define(makers_, "initializer", name);
    // An input may also have an initializer.
    std::unordered_map<std::string_view, int> inputs;
    for (const ValueInfoProto& input : graph_.inputs) define(inputs, "input", input.name);
    makers_.merge(inputs);
    for (const int node : identity_dims(graph_.nodes.size())) {
      for (const std::string_view name : graph_.nodes[node].outputs) {
        if (!name.empty() && !makers_.emplace(name, node).second)
          fail(node, fmt::format("its output {} is defined twice", quoted_name(name)));
      }
    }
  }

  std::optional<int> source_of(std::string_view name) const {
    if (const auto found = makers_.find(name); found != makers_.end()) return found->second;
    return is_outer_(name) ? std::optional(kGiven) : std::nullopt;
  }

  void find_sources() {
    for (const int node : identity_dims(graph_.nodes.size())) {
      for (const std::string_view name : names_read_by(graph_.nodes[node])) {
        const std::optional<int> source = source_of(name);
        if (!source) fail(node, fmt::format("nothing defines its input {}", quoted_name(name)));
        if (*source != kGiven) sources_[node].push_back(*source);
      }
    }
  }

  // Depth first, with a stack of its own, since a model may be a chain of any length.
  Dims sorted() {
    enum class State : std::uint8_t { unseen, open, done };
    std::vector<State> states(graph_.nodes.size());
    std::vector<std::pair<int, std::size_t>> stack;  // a node and its next source
    Dims order;
    const auto enter = [&](int node) {
      if (states[node] == State::open)
        fail(node, "the graph has a cycle: this node depends on its own output");
      if (states[node] == State::done) return;
      states[node] = State::open;
      stack.emplace_back(node, 0);
    };
    for (const int root : identity_dims(graph_.nodes.size())) {
      for (enter(root); !stack.empty();) {
        auto& [node, next] = stack.back();
        if (next < sources_[node].size()) {
          enter(sources_[node][next++]);
        } else {
          states[node] = State::done;
          order.push_back(node);
          stack.pop_back();
        }
      }
    }
    return order;
  }

  const GraphProto& graph_;
  Places& places_;
  const std::function<bool(std::string_view)>& is_outer_;
  std::unordered_map<std::string_view, int> makers_;
  std::vector<Dims> sources_;  // the nodes that each one reads
};

}  // namespace

std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, Places& places,
                                           const std::function<bool(std::string_view)>& is_outer) {
  return NodeSorter(graph, places, is_outer).needed();
}

}  // namespace tilewright::gen::onnx
