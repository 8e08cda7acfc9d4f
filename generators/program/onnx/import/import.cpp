// The model as a whole: its inputs become parameters, and its outputs become results.
#include "program/onnx/import/import.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "program/onnx/import/nodes.h"

namespace tilewright::gen::onnx {
namespace {

// Some exporters write "?" for every dimension that has no name.
std::string_view name_of(const Dimension& dimension) { return dimension.name == "?" ? "" : dimension.name; }

std::vector<const ValueInfoProto*> inputs_without_initializers(const GraphProto& graph) {
  std::set<std::string_view> initialized(graph.sparse_initializers.begin(), graph.sparse_initializers.end());
  for (const TensorProto& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!initialized.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

class ModelImporter {
 public:
  ModelImporter(const ModelProto& model, std::shared_ptr<Places> places, const ReadOptions& options)
      : model_(model),
        places_(std::move(places)),
        builder_(places_, options.function.empty() ? "run" : options.function,
                 places_->add("graph", model.graph.name).at),
        options_(options) {}

  Graph import() && {
    const GraphProto& graph = model_.graph;
    if (!model_.opset) fail("the model names no opset of ONNX's own operators; the file may be truncated");
    if (graph.outputs.empty()) fail("it has no outputs");
    builder_.graph().is_model = true;
    const std::vector<const ValueInfoProto*> inputs = inputs_without_initializers(graph);
    check_fixed_dimensions(inputs);
    Bindings values;
    for (const ValueInfoProto* input : inputs) {
      const Origin origin = places_->add("input", input->name);
      MaybeOperand& value = values[input->name];
      try {
        value = parameter(*input, origin);
      } catch (const Unsupported& unsupported) {
        findings_.note(unsupported.what, origin.at);
      }
    }
    const std::vector<MaybeOperand> outputs =
        NodeImporter(model_, options_, builder_, *places_, findings_).import(std::move(values));
    findings_.report(*places_);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      add_result(graph.outputs[i], outputs[i].value_or(Operand()));
    // Extracts come from several operators, and their checks share one word.
    builder_.graph().extract_name = "gather";
    return std::move(builder_).finish();
  }

 private:
  [[noreturn]] void fail(std::string_view message) { places_->fail(builder_.graph().at, message); }

  void check_fixed_dimensions(const std::vector<const ValueInfoProto*>& inputs) {
    std::set<std::string_view> names;
    for (const ValueInfoProto* input : inputs) {
      for (const Dimension& dimension : input->shape.value_or(std::vector<Dimension>()))
        names.insert(name_of(dimension));
    }
    names.erase("");
    for (const auto& [name, extent] : options_.dimensions) {
      if (extent < 0) fail(fmt::format("the dimension {} cannot be {}", quoted_name(name), extent));
      if (names.contains(name)) continue;
      std::vector<std::string> listed;
      for (const std::string_view known : names) listed.push_back(quoted_name(known));
      fail(fmt::format("no input has a dimension named {}; {}{}", quoted_name(name),
                       listed.empty() ? "none of them has a name" : "the names are ",
                       fmt::join(listed, ", ")));
    }
  }

  Operand parameter(const ValueInfoProto& input, const Origin& origin) {
    if (input.is_container) throw Unsupported{"input that is not a tensor"};
    const DataType type = supported_type(input.data_type);
    if (!input.shape) throw Unsupported{"input of unknown rank"};
    StaticType declared = {type.element, true, {}};
    Shape same;
    std::vector<std::string> names;
    for (const Dimension& dimension : *input.shape) {
      const std::string& name = names.emplace_back(name_of(dimension));
      const auto fixed = options_.dimensions.find(name);
      const std::int64_t extent = fixed != options_.dimensions.end() ? fixed->second : dimension.extent;
      declared.extents.push_back(std::max(extent, StaticType::kDynamic));
      same.push_back(nullptr);
      if (extent >= 0 || name.empty()) continue;
      const Scalar own = builder_.scalars().extent(builder_.graph().parameters.size(), same.size() - 1);
      if (const auto [first, is_first] = extents_.emplace(name, own); !is_first) same.back() = first->second;
    }
    const Tensor tensor = builder_.parameter(origin, declared, false, same).tensor;
    Parameter& added = builder_.graph().parameters.back();
    added.is_unsigned = type.is_unsigned;
    added.dimension_names = std::move(names);
    return {tensor, type.is_unsigned};
  }

  // Exporters often give a dynamic extent the value that it had in their example, so only a static one is
  // held to what the output declares.
  void add_result(const ValueInfoProto& output, const Operand& value) {
    const Location at = places_->add("output", output.name).at;
    if (output.is_container) places_->fail(at, "it is a tensor, but is declared as something else");
    if (value.nibbles) places_->fail(at, "an output cannot have elements of 4 bits");
    if (output.data_type != 0 && data_type(output.data_type) != value.type())
      places_->fail(at, fmt::format("it is {}, but is declared as {}", type_name(value.type()),
                                    type_name(output.data_type)));
    if (output.shape) {
      const Integers found = static_extents(value.tensor->shape);
      Integers declared;
      for (const Dimension& dimension : *output.shape)
        declared.push_back(std::max(dimension.extent, StaticType::kDynamic));
      if (!std::ranges::equal(found, declared,
                              [](std::int64_t a, std::int64_t b) { return a == b || a < 0 || b < 0; }))
        places_->fail(at, fmt::format("its shape is {}, but is declared as {}", extents_text(found),
                                      extents_text(declared)));
    }
    builder_.result({value.tensor});
    Result& added = builder_.graph().results.back();
    added.name = output.name;
    added.is_unsigned = value.is_unsigned;
  }

  const ModelProto& model_;
  std::shared_ptr<Places> places_;
  GraphBuilder builder_;
  const ReadOptions& options_;
  Findings findings_;
  std::map<std::string, Scalar> extents_;  // of the dimensions that have names
};

}  // namespace

Graph import_model(const std::string& path, std::string_view bytes, const ReadOptions& options) {
  const ModelProto model = parse_model(path, bytes);
  return ModelImporter(model, std::make_shared<Places>(path, bytes), options).import();
}

}  // namespace tilewright::gen::onnx
