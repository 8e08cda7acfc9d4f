#include "program/program.h"

#include <ranges>

#include "files/files.h"
#include "program/import/import.h"
#include "program/limits.h"
#include "program/lower/legalize.h"
#include "program/rewrite/rewrites.h"
#include "program/schedule/packing.h"
#include "program/text/printer.h"

namespace tilewright::gen {

Program::Program(std::shared_ptr<const Source> source, std::string_view function)
    : graph(import_program(std::move(source), function)) {
  guard_loops(graph);
  fired = simplify(graph);
}

std::shared_ptr<const Source> read_source(const std::filesystem::path& path) {
  if (path == "-")
    return std::make_shared<const Source>("<stdin>", read_file("/dev/stdin", kMaxProgramBytes));
  return std::make_shared<const Source>(path.string(), read_file(path, kMaxProgramBytes));
}

std::string optimized_text(std::shared_ptr<const Source> source, std::string_view function,
                           const Schedule& schedule, const Machine& machine) {
  Graph graph = import_program(std::move(source), function);
  check_names(schedule, graph);
  simplify(graph);
  if (!schedule.matmuls.empty()) {
    Rules rules(schedule, machine);
    pack_contractions(graph, rules);
  }
  return print_program(graph);
}

Machine host_machine() {
  const std::vector<Machine> machines = machines_of(host_target());
  for (const Machine& machine : std::views::reverse(machines)) {
    if (detail::contains(detail::usable_isas(), machine.isa)) return machine;
  }
  throw std::runtime_error(detail::no_usable_isa("this CPU").message());
}

}  // namespace tilewright::gen
