#include "program/mlir/text/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/quote.h"
#include "program/mlir/text/node_printer.h"
#include "program/mlir/text/scanner.h"

namespace tilewright::gen::mlir {
namespace {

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

std::string symbol_text(const std::string& name) { return is_word(name) ? name : quote(name); }

}  // namespace

std::string Printer::print() {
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
  return fmt::format("func.func @{}({}){} {{\n{}}}\n", symbol_text(graph_.name), parameters(), results,
                     out_.take_text());
}

std::string Printer::parameters() const {
  std::vector<std::string> entries;
  entries.reserve(graph_.parameters.size());
  for (const Parameter& parameter : graph_.parameters) {
    entries.push_back(fmt::format("{}: {}{}", out_.name(parameter), parameter.type.text(),
                                  parameter.is_weight ? " {tilewright.constant}" : ""));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

Operand Printer::cast(const Operand& value, const StaticType& type) {
  if (value.type == type) return value;
  return {out_.define(fmt::format("tensor.cast {} : {} to {}", value.name, value.type.text(), type.text())),
          type};
}

std::string Printer::define(std::string_view operation, std::size_t results) {
  return out_.define(operation, node_->origin.is_labelled ? "" : node_->origin.name, results);
}

std::string Printer::label() const {
  if (!node_->origin.is_labelled) return "";
  // A label from MLIR still has its escapes.
  const std::string_view name = node_->origin.name;
  return "tilewright.name = " + (graph_.is_model ? quote(name) : fmt::format("\"{}\"", name));
}

std::string Printer::attributes(std::vector<std::string> entries) const {
  entries.push_back(label());
  std::erase(entries, "");
  return entries.empty() ? "" : fmt::format(" {{{}}}", fmt::join(entries, ", "));
}

std::vector<Scalar> Printer::indices() {
  std::vector<Scalar> all;
  for (const int d : identity_dims(node_->rank())) all.push_back(scalars().index(d));
  return all;
}

std::string Printer::nested_elements(std::size_t dimension, std::int64_t& position) {
  if (dimension == node_->rank()) return literal_text(constant_element(scalars(), node_, position++));
  std::vector<std::string> entries(node_->shape[dimension]->value);
  for (std::string& entry : entries) entry = nested_elements(dimension + 1, position);
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

std::string Printer::print(const node::Constant& constant) {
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

std::string Printer::print(const node::Blocks&) {
  graph_.fail(node_->origin.at, "MLIR has no type for block-quantized weights");
}

std::string print_program(const Graph& graph) { return Printer(graph).print(); }

}  // namespace tilewright::gen::mlir
