// Nothing of the user's text reaches the header but through the functions of names.h.
#include "program/codegen/header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "program/schedule/schedule.h"
#include "tilewright/version.h"

namespace tilewright::gen {
namespace {

std::string upper(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

// C has no narrow floats, so those are passed as their bits.
std::string c_type_of(ElementType type, bool is_unsigned) {
  if (type == ElementType::f32) return "float";
  if (type == ElementType::f64) return "double";
  const bool is_signed = !is_unsigned && detail::row_of(type).encoding == detail::Encoding::signed_int;
  return fmt::format("{}int{}_t", is_signed ? "" : "u", 8 * size_of(type));
}

// An argument or a result, as the C functions take it.
struct CTensor {
  std::string name;
  StaticType type;
  bool is_result;
  bool is_unsigned = false;
  std::string description = type.text();  // for the table in the first comment

  bool is_dynamic() const { return std::ranges::count(type.extents, StaticType::kDynamic) != 0; }
  bool is_by_value() const { return !type.is_tensor && !is_result; }
  std::string address() const { return is_by_value() ? "&" + name : name; }
  std::string shape() const { return name + "_shape"; }

  std::string parameters() const {
    const std::string element = c_type_of(storage_type(type.element), is_unsigned);
    if (is_by_value()) return fmt::format("{} {}", element, name);
    const std::string data = fmt::format("{}{}* {}", is_result ? "" : "const ", element, name);
    return is_dynamic() ? fmt::format("{}, const int64_t {}[{}]", data, shape(), type.extents.size()) : data;
  }
};
using CTensors = std::vector<CTensor>;

// Declares the array `list` of their views.
std::string views(std::string_view list, const CTensors& tensors) {
  if (tensors.empty()) return fmt::format("  const tilewright_view* {} = NULL;\n", list);
  std::string shapes;
  std::string entries;
  for (const CTensor& tensor : tensors) {
    const std::vector<std::int64_t>& extents = tensor.type.extents;
    if (!extents.empty() && !tensor.is_dynamic())
      shapes +=
          fmt::format("  static const int64_t {}[] = {{{}}};\n", tensor.shape(), fmt::join(extents, ", "));
    entries += fmt::format("      {{{}, TILEWRIGHT_{}, {}, {}, NULL}},\n", tensor.address(),
                           upper(name_of(storage_type(tensor.type.element))), extents.size(),
                           extents.empty() ? "NULL" : tensor.shape());
  }
  return fmt::format("{}  const tilewright_view {}[] = {{\n{}  }};\n", shapes, list, entries);
}

// The arguments, weights among them, and then the results.
CTensors function_tensors(const Graph& graph) {
  CTensors tensors;
  std::set<std::string> taken;
  for (const Parameter& parameter : graph.parameters) {
    std::string unique = "in_" + identifier(parameter.name);
    while (taken.contains(unique) || taken.contains(unique + "_shape"))
      unique += std::to_string(taken.size());
    taken.insert({unique, unique + "_shape"});
    tensors.push_back({unique, parameter.type, false});
  }
  for (std::size_t i = 0; i < graph.results.size(); ++i)
    tensors.push_back(
        {graph.results.size() == 1 ? "out" : fmt::format("out_{}", i), graph.results[i].type, true});
  return tensors;
}

// The name of each dynamic extent that a model's inputs give one to, ready for a comment.
std::map<Scalar, std::string> dimension_names(const Graph& graph) {
  std::map<Scalar, std::string> names;
  for (const Parameter& parameter : graph.parameters) {
    for (std::size_t d = 0; d < parameter.dimension_names.size(); ++d) {
      const std::string& name = parameter.dimension_names[d];
      if (!name.empty())
        names.emplace(parameter.value.tensor->shape[d], identifier(name) == name ? name : comment_text(name));
    }
  }
  return names;
}

// The same for a model, whose table has rows such as "u8[batch, 3, ?]".
CTensors model_tensors(const LibraryNames& library, const Graph& graph) {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph.parameters) names.push_back(parameter.name);
  for (const Result& result : graph.results) names.push_back(result.name);
  const std::vector<std::string> identifiers = model_identifiers(library, names, graph.parameters.size());
  const std::map<Scalar, std::string> dimensions = dimension_names(graph);

  CTensors tensors;
  const auto add = [&](const auto& given, bool is_result) {
    std::vector<std::string> extents;
    for (const std::int64_t extent : given.type.extents) {
      const auto named = dimensions.find(given.value.tensor->shape[extents.size()]);
      extents.push_back(extent != StaticType::kDynamic ? std::to_string(extent)
                        : named != dimensions.end()    ? named->second
                                                       : "?");
    }
    std::string element(name_of(given.type.element));
    if (given.is_unsigned) element[0] = 'u';
    const std::string& name = identifiers[tensors.size()];
    tensors.push_back(
        {name, given.type, is_result, given.is_unsigned,
         fmt::format("{}[{}]{}{}", element, fmt::join(extents, ", "), is_result ? ", a result" : "",
                     name == given.name ? "" : ", which the model calls " + comment_text(given.name))});
  };
  for (const Parameter& parameter : graph.parameters) add(parameter, false);
  for (const Result& result : graph.results) add(result, true);
  return tensors;
}

class HeaderWriter {
 public:
  HeaderWriter(const LibraryNames& names, const Graph& graph, const LoweredProgram& steps,
               std::optional<std::int64_t> weights_bytes)
      : graph_(graph), names_(names), prefix_(names.prefix), weights_bytes_(weights_bytes) {
    const CTensors tensors = graph.is_model ? model_tensors(names, graph) : function_tensors(graph);
    for (std::size_t i = 0; i < tensors.size(); ++i)
      (tensors[i].is_result            ? results_
       : graph.parameters[i].is_weight ? weights_
                                       : arguments_)
          .push_back(tensors[i]);
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const int result = steps.run.arguments[i]->may_be_result;
      if (result >= 0)
        in_place_ += fmt::format(" *   {} may be the very same memory as {}.\n", results_[result].name,
                                 arguments_[i].name);
    }
  }

  std::string write(const std::vector<Machine>& machines) {
    introduce(machines);
    if (!weights_.empty()) write_prepare();
    if (weights_bytes_) write_find_weights();
    const std::string prepared = prepared_parameter().empty() ? "NULL" : "prepared";
    const std::string inputs = join({prepared_parameter(), parameters(arguments_)});
    std::vector<std::string> shapes;
    std::vector<std::string> pointers;
    for (const CTensor& result : results_) {
      if (!result.type.extents.empty())
        shapes.push_back(fmt::format("int64_t {}[{}]", result.shape(), result.type.extents.size()));
      pointers.push_back(result.type.extents.empty() ? "NULL" : result.shape());
    }
    if (!shapes.empty()) {
      function(
          "Writes the shape of each result. It reads no tensor's data, unless the program uses an element as "
          "a size.",
          "_result_shapes", join({inputs, join(shapes)}),
          fmt::format("{}  int64_t* const shapes[] = {{{}}};\n", views("arguments", arguments_),
                      join(pointers)),
          fmt::format("result_shapes({}_program, {}, arguments, shapes)", prefix_, prepared));
    }
    function(
        "The workspace that a call with these shapes and this context's threads needs.", "_workspace_bytes",
        join({inputs, "const tilewright_context* context", "size_t* bytes"}), views("arguments", arguments_),
        fmt::format("workspace_bytes({}_program, {}, arguments, NULL, context, bytes)", prefix_, prepared));
    const bool is_static = has_static_interface(graph_);
    function("Runs the function. Every check comes before the first write to a result.", "",
             join({inputs, parameters(results_), "const tilewright_context* context"}),
             is_static ? data_list() : views("arguments", arguments_) + views("results", results_),
             fmt::format("{}({}_program, {}, {}, context)", is_static ? "run_dense" : "run", prefix_,
                         prepared, is_static ? "data" : "arguments, results"));
    if (is_static) write_unchecked(prepared);
    if (names_.former_prefix != prefix_) write_former_names();
    return text_ + "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  }

 private:
  static std::string join(std::vector<std::string> parts) {
    std::erase(parts, "");
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  static std::string parameters(const CTensors& tensors) {
    std::vector<std::string> parts;
    for (const CTensor& tensor : tensors) parts.push_back(tensor.parameters());
    return join(parts);
  }

  std::string prepared_parameter() const {
    return weights_.empty() && !weights_bytes_ ? "" : "const void* prepared";
  }

  void function(std::string_view comment, std::string_view suffix, const std::string& parameter_list,
                const std::string& declarations, const std::string& call) {
    text_ += fmt::format(
        "/* {} */\nstatic inline tilewright_status {}{}(\n    {}) {{\n{}  return "
        "tilewright_program_{};\n}}\n\n",
        comment, prefix_, suffix, parameter_list, declarations, call);
  }

  void introduce(const std::vector<Machine>& machines) {
    std::string table;
    for (const CTensors* tensors : {&arguments_, &weights_, &results_}) {
      for (const CTensor& tensor : *tensors)
        table += fmt::format(" *   {:<16} {}{}\n", tensor.name, tensor.description,
                             tensors == &weights_ ? ", a weight" : "");
    }
    std::vector<std::string> isas;
    for (const Machine& machine : machines) isas.push_back(machine.isa_name());
    text_ = fmt::format(
        R"(/* {subject}, compiled by tilewright {version} for {target} ({isas}).
 * Link its library, and then {runtime} of the same version.
 *
{table} *
 * Tensors are dense and row-major, and one with {dynamic} comes with its shape. An f16 or a bf16 is its bits, and an
 * i1 is a byte. For strided tensors, pass {prefix}_program to the calls of tilewright/program.h.
 *
 * A result must not overlap anything else{but}
{in_place} *
 * A call that is refused returns the cause and leaves the results as they were. Calls may run at the same time.
 * A null context means the library's own threads and memory. With a workspace, and either a parallel_for or one
 * thread, a call allocates nothing and starts no thread.
 */
#ifndef TILEWRIGHT_PROGRAM_{linked}_H
#define TILEWRIGHT_PROGRAM_{linked}_H

{weights_header}#include <tilewright/program.h>

#ifdef __cplusplus
extern "C" {{
#endif

{claim}int {prefix}_program(void* link);
/* The same function, by a symbol that no library of another name has. */
extern int {linked}_program(void* link);
#define {prefix}_program {linked}_program

)",
        fmt::arg("subject", graph_.is_model ? "A model" : "The function @" + identifier(graph_.name)),
        fmt::arg("runtime",
                 weights_bytes_ ? "libtilewright_weights.a and libtilewright.a" : "libtilewright.a"),
        fmt::arg("dynamic", graph_.is_model ? "a dynamic extent" : "a `?`"),
        fmt::arg("weights_header", weights_bytes_ ? "#include <tilewright/c_weights.h>\n" : ""),
        fmt::arg("version", TILEWRIGHT_VERSION), fmt::arg("target", machines[0].target),
        fmt::arg("isas", join(isas)), fmt::arg("table", table), fmt::arg("claim", claim_of_names()),
        fmt::arg("prefix", prefix_), fmt::arg("linked", names_.linked),
        fmt::arg("but", in_place_.empty() ? "." : ", but:"), fmt::arg("in_place", in_place_));
  }

  void write_prepare() {
    function(
        "The memory that the prepared weights take, and the workspace that preparing them needs. Either may "
        "be null.",
        "_prepared_bytes", join({parameters(weights_), "size_t* bytes", "size_t* workspace_bytes"}),
        views("weights", weights_),
        fmt::format("prepared_bytes({}_program, weights, bytes, workspace_bytes)", prefix_));
    function(
        "Packs the weights into `prepared`, which may have any alignment but must then stay where it is. The "
        "weights\n"
        "   are not needed again, and any number of threads may share the result.",
        "_prepare",
        join({parameters(weights_), "void* prepared", "size_t bytes", "const tilewright_context* context"}),
        views("weights", weights_),
        fmt::format("prepare({}_program, weights, prepared, bytes, context)", prefix_));
  }

  void write_find_weights() {
    function(
        "Checks that `file`, from tilewright_weights_open, is the weights file that was compiled with this "
        "library.\n"
        "   Sets `*prepared` for the calls below. It stays valid until the file is closed, and threads may "
        "share it.",
        "_find_weights", "const tilewright_weights* file, const void** prepared",
        fmt::format("  tilewright_view tensor;\n"
                    "  const tilewright_status found = tilewright_weights_tensor(file, \"{}\", &tensor);\n"
                    "  if (found.code != TILEWRIGHT_OK) return found;\n",
                    kConstantsTensor),
        fmt::format("check_weights({}_program, &tensor, {}, prepared)", prefix_, weights_bytes_.value_or(0)));
  }

  void write_unchecked(const std::string& prepared) {
    function(
        "Checks the version, the CPU and the context once, for any number of unchecked calls.", "_select",
        join({prepared_parameter(), "const tilewright_context* context", "tilewright_selected* selected"}),
        "", fmt::format("select({}_program, {}, context, selected)", prefix_, prepared));
    text_ += fmt::format(
        R"(/* Runs the function, and trusts the pointers: they must be valid, aligned to their elements, and apart. */
static inline tilewright_code {}_unchecked(
    {}) {{
  typedef int (*kernel_type)({});
  if (selected->kernel != NULL) {{
    return (tilewright_code)((kernel_type)selected->kernel)({});
  }}
{}  return tilewright_program_run_selected(selected, data);
}}

)",
        prefix_, join({"const tilewright_selected* selected", parameters(arguments_), parameters(results_)}),
        join(std::vector<std::string>(1 + arguments_.size() + results_.size(), "const void*")),
        join({"selected->memory", addresses()}), data_list());
  }

  // For each function, `format` with its former name and its present one.
  std::string for_each_name(fmt::format_string<std::string, std::string> format) const {
    std::string lines;
    for (const std::string_view suffix : kFunctionSuffixes)
      lines += fmt::format(format, names_.former_prefix + std::string(suffix), prefix_ + std::string(suffix));
    return lines;
  }

  // TILEWRIGHT_SHORT_X is 1 once a header has made X a shorter name, and 2 once one has X for its true name.
  void write_former_names() {
    text_ += fmt::format(
        "/* Shorter names, which are withdrawn if another header has them too. */\n"
        "#ifndef TILEWRIGHT_SHORT_{0}\n#define TILEWRIGHT_SHORT_{0} 1\n{1}"
        "#elif TILEWRIGHT_SHORT_{0} == 1\n{2}#endif\n\n",
        names_.former_prefix, for_each_name("#define {} {}\n"), for_each_name("#undef {0}\n"));
  }

  // A character outside ASCII has at least two bytes, so only a name with two underscores can be a shorter
  // one.
  std::string claim_of_names() const {
    if (names_.former_prefix != prefix_ || prefix_.find("__") == std::string::npos) return "";
    return fmt::format(
        "/* Another header may have taken these for shorter names. */\n"
        "{1}#undef TILEWRIGHT_SHORT_{0}\n#define TILEWRIGHT_SHORT_{0} 2\n\n",
        prefix_, for_each_name("#undef {0}\n"));
  }

  std::string addresses() const {
    std::vector<std::string> all;
    for (const CTensors* tensors : {&arguments_, &results_}) {
      for (const CTensor& tensor : *tensors) all.push_back(tensor.address());
    }
    return join(all);
  }

  std::string data_list() const {
    return fmt::format("  const void* const data[] = {{{}}};\n", addresses().empty() ? "NULL" : addresses());
  }

  const Graph& graph_;
  const LibraryNames& names_;
  const std::string& prefix_;
  std::optional<std::int64_t> weights_bytes_;
  CTensors arguments_;
  CTensors weights_;
  CTensors results_;
  std::string in_place_;
  std::string text_;
};

}  // namespace

std::string library_header(const LibraryNames& names, const Graph& graph, const LoweredProgram& steps,
                           const std::vector<Machine>& machines, std::optional<std::int64_t> weights_bytes) {
  return HeaderWriter(names, graph, steps, weights_bytes).write(machines);
}

}  // namespace tilewright::gen
