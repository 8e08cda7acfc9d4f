#include "program/codegen/library.h"

#include <sstream>

#include "halide/module.h"
#include "kernels/object_file.h"
#include "program/codegen/build.h"
#include "program/codegen/header.h"
#include "program/codegen/link_functions.h"
#include "program/lower/explain.h"

namespace tilewright::gen {

Library compile_library(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
                        const std::string& name) {
  const Build build(program, schedule, machines, std::nullopt);
  const LibraryNames names(name, program.graph.name);
  Library library = {
      library_header(names, program.graph, build.variants().back().steps, machines), {}, build.constants()};
  const Machine baseline = machines_of(machines[0].target).front();
  const auto object_of = [&](const LoweredKernel& function, const Machine& machine) {
    return compile_object(make_module(name, machine, {function}), machine);
  };
  const LoweredKernel entry = entry_point(build, names.linked, std::nullopt);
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
  if (library.constants.size() != 0) {
    const LoweredKernel function = constants_function(names.linked, Archive::placeholder());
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
