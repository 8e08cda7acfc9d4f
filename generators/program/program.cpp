#include "program/program.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "files/files.h"
#include "host/system.h"
#include "program/limits.h"
#include "program/lower/legalize.h"
#include "program/mlir/import/import.h"
#include "program/mlir/text/printer.h"
#include "program/onnx/import/import.h"
#include "program/rewrite/equal_sizes.h"
#include "program/rewrite/rewrites.h"
#include "program/schedule/packing.h"

namespace tilewright::gen {
namespace {

bool is_onnx(const std::filesystem::path& path) {
  return std::ranges::equal(path.extension().string(), std::string_view(".onnx"), {},
                            [](unsigned char c) { return std::tolower(c); });
}

}  // namespace

Program::Program(Graph built) : graph(std::move(built)) {
  fired = read_extracts_as_inputs(graph);
  guard_loops(graph);
  for (const FiredRewrite& rewrite : simplify(graph)) fired.push_back(rewrite);
  unify_sizes(graph);
  graph.release_dead_constants();
  for (const FiredRewrite& rewrite : find_layers(graph)) fired.push_back(rewrite);
  graph.release_dead_constants();
}

Graph read_graph(const std::filesystem::path& path, const ReadOptions& options) {
  if (is_onnx(path)) return onnx::import_model(path.string(), read_file(path, kMaxModelBytes), options);
  if (options.quantizes_activations) {
    throw InputError(path.string() +
                     ": error: only an ONNX model has block-quantized weights for --quantize-activations");
  }
  if (!options.dimensions.empty())
    throw InputError(path.string() + ": error: only an ONNX model has named dimensions for --dim to fix");
  const bool is_piped = path == "-";
  return mlir::import_program(is_piped ? "<stdin>" : path.string(),
                              read_file(is_piped ? host::standard_input() : path, kMaxProgramBytes),
                              options.function);
}

std::string optimized_text(Graph graph, const Schedule& schedule, const Machine& machine) {
  check_names(schedule, graph);
  simplify(graph);
  if (!schedule.matmuls.empty()) {
    Rules rules(schedule, machine);
    pack_contractions(graph, rules);
  }
  return mlir::print_program(graph);
}

Machine host_machine() {
  const std::vector<Machine> machines = machines_of(host_target());
  for (const Machine& machine : std::views::reverse(machines)) {
    if (detail::contains(detail::usable_isas(), machine.isa)) return machine;
  }
  throw std::runtime_error(detail::no_usable_isa("this CPU").message());
}

}  // namespace tilewright::gen
