#include "program/codegen/library.h"

#include <sstream>

#include "contract/program_calls.h"
#include "files/digest.h"
#include "halide/module.h"
#include "kernels/object_file.h"
#include "program/codegen/build.h"
#include "program/codegen/header.h"
#include "program/codegen/link_functions.h"
#include "program/codegen/splice.h"
#include "program/graph/quote.h"
#include "program/lower/explain.h"

namespace tilewright::gen {

namespace {

// Never 0. It guards against accidents, not against forgery.
std::uint64_t identity_of(const ConstantPool& constants) {
  std::string digests;
  for (const std::string_view piece : constants.pieces()) digests += digest(piece);
  return std::hash<std::string>()(digests) | 1;
}

}  // namespace

Library compile_library(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
                        const std::string& name, bool has_weights_file) {
  const Graph& graph = program.graph;
  const auto weight = std::ranges::find_if(graph.parameters, &Parameter::is_weight);
  if (has_weights_file && weight != graph.parameters.end()) {
    graph.fail(graph.at,
               fmt::format("--weights-file is for a program that holds all of its weights, but {} is marked "
                           "tilewright.constant, so the app supplies it",
                           argument_name(graph, *weight)));
  }
  const Build build(program, schedule, machines, std::nullopt);
  const LibraryNames names(name, graph.name);
  Library library = {{}, Archive(object_format(machines[0].target)), build.constants()};
  ConstantsHome home;
  std::optional<std::int64_t> weights_bytes;
  if (has_weights_file) {
    home.weights_identity = identity_of(library.constants);
    library.weights_mark.assign(reinterpret_cast<const char*>(&home.weights_identity),
                                sizeof home.weights_identity);
    library.weights_mark.resize(sizeof(detail::WeightsFileMark));
    weights_bytes = std::ssize(library.weights_mark) + library.constants.size();
  }
  library.header = library_header(names, graph, build.variants().back().steps, machines, weights_bytes);
  const Machine baseline = machines_of(machines[0].target).front();
  const auto object_of = [&](const LoweredKernel& function, const Machine& machine) {
    return compile_object(make_module(name, machine, {function}), machine);
  };
  const LoweredKernel entry = entry_point(build, names.linked, home);
  library.archive.add(entry.symbol(), object_of(entry, baseline));
  for (const std::string& prefix : std::set{names.prefix, names.former_prefix}) {
    const LoweredKernel alias = forwarding_function(prefix + "_program", entry.symbol());
    library.archive.add(alias.symbol(), object_of(alias, baseline));
  }
  std::set<Isa> isas;
  for (const Build::Variant& variant : build.variants())
    isas.insert(variant.kernel_isas.begin(), variant.kernel_isas.end());
  for (const Isa isa : isas) {
    const std::string symbol = kernels_symbol(names.linked, isa);
    const Machine machine = find_machine(baseline.target, detail::name_of(isa));
    library.archive.add(symbol, compile_object(build.module(isa, symbol), machine));
  }
  if (library.constants.size() != 0 && !has_weights_file) {
    const LoweredKernel function = constants_function(names.linked, constants_placeholder());
    library.archive.add(function.symbol(), object_of(function, baseline), library.constants.pieces());
  }
  return library;
}

std::string explain_program(Program& program, const Schedule& schedule, const Machine& machine,
                            Listing listing, int threads) {
  const Build build(program, schedule, {machine},
                    machine.target == host_target() ? detail::cpu_family() : detail::Cpu::other);
  const Build::Variant& variant = build.variants()[0];
  if (listing == Listing::plan) return explain(variant.steps, variant.plan, threads);
  if (variant.kernel_isas.empty())
    return "The program has no kernel of its own: the stock library runs all of its steps.\n";
  std::ostringstream text;
  for (const Isa isa : variant.kernel_isas) {
    const Halide::Module module =
        build.module(isa, kernels_symbol(LibraryNames("program", program.graph.name).prefix, isa));
    const Halide::OutputFileType kind =
        listing == Listing::llvm ? Halide::OutputFileType::llvm_assembly : Halide::OutputFileType::assembly;
    if (listing == Listing::stmt) {
      text << module;
    } else {
      text << compile_module(module, {kind}).at(kind);
    }
  }
  return text.str();
}

}  // namespace tilewright::gen
