#include "program/codegen/library.h"

#include <fmt/format.h>

#include <cstring>
#include <sstream>

#include "halide/module.h"
#include "kernels/object_file.h"
#include "program/codegen/build.h"
#include "program/codegen/header.h"
#include "program/codegen/link_functions.h"
#include "program/lower/explain.h"

namespace tilewright::gen {
namespace {

// An object file, and the one symbol that it defines.
struct Member {
  std::string symbol;
  std::string bytes;
};

// An archive in the System V format, whose first member lists the symbols.
std::string archive_of(const std::vector<Member>& members) {
  const auto entry = [](std::string_view name, const std::string& bytes) {
    return fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n{}{}", name, 0, 0, 0, 644, bytes.size(), bytes,
                       bytes.size() % 2 == 0 ? "" : "\n");
  };
  const auto big_endian = [](std::size_t value) {
    if (value > UINT32_MAX) throw std::runtime_error("a library may have at most 4 GiB");
    return std::string{static_cast<char>(value >> 24), static_cast<char>(value >> 16),
                       static_cast<char>(value >> 8), static_cast<char>(value)};
  };
  const std::string magic = "!<arch>\n";
  std::string names;
  for (const Member& member : members) names += member.symbol + '\0';
  const std::size_t start =
      magic.size() + entry("/", std::string(4 + 4 * members.size(), '\0') + names).size();
  std::string index = big_endian(members.size());
  std::string objects;
  for (const Member& member : members) {
    index += big_endian(start + objects.size());
    objects += entry(fmt::format("{}.o/", &member - members.data()), member.bytes);
  }
  return magic + entry("/", index + names) + objects;
}

}  // namespace

Library compile_library(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
                        const std::string& name) {
  const Build build(program, schedule, machines, std::nullopt);
  const std::string prefix = symbol_prefix(name, program.graph);
  std::vector<Member> members;
  const auto add_function = [&](const LoweredKernel& function, const Machine& machine) {
    members.push_back({function.symbol(), compile_object(make_module(name, machine, {function}), machine)});
  };
  const Machine baseline = machines_of(machines[0].target).front();
  add_function(entry_point(build, prefix, std::nullopt), baseline);
  std::set<Isa> isas;
  for (const Build::Variant& variant : build.variants())
    isas.insert(variant.kernel_isas.begin(), variant.kernel_isas.end());
  for (const Isa isa : isas) {
    const std::string symbol = kernels_symbol(prefix, isa);
    const Machine machine = find_machine(baseline.target, detail::name_of(isa));
    members.push_back({symbol, compile_object(build.module(isa, symbol), machine)});
  }
  // Halide aligns data to its target's vectors. The function is one store, which every instruction set has.
  if (!build.constants().empty())
    add_function(constants_function(prefix, build.constants()), root_machine(machines.back()));
  return {archive_of(members), library_header(name, program.graph, build.variants().back().steps, machines)};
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
        build.module(isa, kernels_symbol(symbol_prefix("program", program.graph), isa));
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
