// run: compiles a program just in time, and runs it on .npy files.
#include <fmt/format.h>

#include <algorithm>

#include "cli/program_options.h"
#include "contract/plan.h"
#include "files/files.h"
#include "files/npy.h"
#include "host/system.h"
#include "program/codegen/executable.h"

namespace tilewright::cli {
namespace {

using gen::Element;
using gen::NpyArray;

struct RunOptions : ProgramOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

char kind_of(Element type) {
  if (type == Element::i1) return 'b';
  if (!gen::is_float(type)) return 'i';
  return detail::row_of(storage_type(type)).encoding == detail::Encoding::ieee_float ? 'f' : 'V';
}

tilewright_view view_of(const NpyArray& array, Element type, const std::int64_t* strides) {
  return {array.data.data(), static_cast<int>(gen::storage_type(type)), static_cast<int>(array.shape.size()),
          array.shape.data(), strides};
}

void require_count(const gen::Graph& graph, std::size_t wanted, std::string_view what, std::size_t given,
                   std::string_view files) {
  if (wanted == given) return;
  graph.fail(graph.at, fmt::format("@{} has {} {}{}, but the command names {} {}{}", graph.name, wanted, what,
                                   wanted == 1 ? "" : "s", given, files, given == 1 ? "" : "s"));
}

void run(const RunOptions& options) {
  const gen::Schedule schedule = options.schedule();
  gen::Program program = options.program();
  const gen::Graph& graph = program.graph;
  require_count(graph, graph.parameters.size(), "argument", options.inputs.size(), "input file");
  require_count(graph, graph.results.size(), "result", options.outputs.size(), "output file");

  std::deque<NpyArray> inputs;
  std::deque<std::vector<std::int64_t>> strides;
  std::vector<tilewright_view> arguments;
  std::int64_t bytes = 0;
  for (const gen::Parameter& parameter : graph.parameters) {
    const NpyArray& array = inputs.emplace_back(read_argument(options.inputs[inputs.size()], parameter));
    arguments.push_back(view_of(array, parameter.type.element, strides.emplace_back(array.strides()).data()));
    bytes += std::ssize(array.data);
  }
  gen::Executable executable(program, schedule, arguments);
  executable.prepare(arguments);

  // The system would grant more than it has, and then end the process.
  std::deque<NpyArray> outputs;
  std::vector<std::int64_t> sizes;
  for (const std::vector<std::int64_t>& shape : executable.result_shapes(arguments)) {
    const Element type = graph.results[outputs.size()].type.element;
    outputs.push_back({kind_of(type), gen::bytes_of(type), shape, false, {}});
    sizes.push_back(gen::bytes_of(type));
    for (const std::int64_t extent : shape) sizes.back() = detail::times_bytes(sizes.back(), extent);
    bytes = detail::add_bytes(bytes, sizes.back());
  }
  bytes = detail::add_bytes(bytes, static_cast<std::int64_t>(executable.workspace_bytes(arguments)));
  if (bytes > host::memory_bytes()) {
    graph.fail(
        graph.at,
        fmt::format("the tensors are too large for memory: they need {} bytes, and this machine has {}",
                    bytes, host::memory_bytes()));
  }
  std::vector<tilewright_view> results;
  for (NpyArray& array : outputs) {
    array.data.resize(sizes[results.size()]);
    results.push_back(view_of(array, graph.results[results.size()].type.element, nullptr));
  }
  executable.run(arguments, results);

  gen::OutputFiles files;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    files.write(options.outputs[i], {gen::npy_header(outputs[i]), outputs[i].data});
  files.commit();
}

}  // namespace

NpyArray read_argument(const std::string& path, const gen::Parameter& parameter) {
  NpyArray array = gen::parse_npy(gen::read_file(path, host::memory_bytes()), path);
  const gen::StaticType& type = parameter.type;
  const char kind = kind_of(type.element);
  const bool has_kind = array.kind == kind || (array.kind == 'u' && (kind == 'i' || kind == 'V'));
  const auto fits = [](std::int64_t wanted, std::int64_t given) {
    return wanted == gen::StaticType::kDynamic || wanted == given;
  };
  if (has_kind && array.element_bytes == gen::bytes_of(type.element) &&
      std::ranges::equal(type.extents, array.shape, fits))
    return array;
  throw gen::InputError(fmt::format("{}: error: it holds {} {}, but %{} is {}", path,
                                    array.shape.empty() ? "one" : gen::extents_text(array.shape),
                                    array.type_name(), parameter.name, type.text()));
}

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  return {"run", "Run a program on .npy files",
          options->options({{"inputs", &options->inputs, "A .npy file for each argument"},
                            {"-o,--output", &options->outputs, "A .npy file for each result"}}),
          [options] { run(*options); },
          "# Give a .npy file for each argument, in order, and an -o for each result.\n"
          "tilewright run layer.mlir x.npy w.npy b.npy -o y.npy"};
}

}  // namespace tilewright::cli
