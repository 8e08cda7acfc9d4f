#include "program/codegen/library.h"

#include <fmt/format.h>

#include <cstring>
#include <sstream>

#include "files/files.h"
#include "host/open_files.h"
#include "kernels/kernel.h"
#include "kernels/object_file.h"
#include "program/codegen/build.h"
#include "program/codegen/header.h"
#include "program/codegen/link_functions.h"
#include "program/lower/explain.h"

namespace tilewright::gen {
namespace {

using host::MemoryFile;

std::string contents(const MemoryFile& file) { return read_file(file.path(), SIZE_MAX); }

std::string compiled(const Halide::Module& module, Halide::OutputFileType type) {
  const MemoryFile file;
  module.compile({{type, file.path()}});
  return contents(file);
}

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
  const auto add = [&](const Halide::Module& module, const Machine& machine) {
    const MemoryFile object;
    const MemoryFile assembly;
    compile_object(module, machine, object.path(), assembly.path());
    members.push_back({module.functions().back().name, contents(object)});
  };
  const Machine baseline = machines_of(machines[0].target).front();
  add(make_module(name, baseline, {entry_point(build, prefix, std::nullopt)}), baseline);
  std::set<Isa> isas;
  for (const Build::Variant& variant : build.variants())
    isas.insert(variant.kernel_isas.begin(), variant.kernel_isas.end());
  for (const Isa isa : isas)
    add(build.module(isa, kernels_symbol(prefix, isa)), find_machine(baseline.target, detail::name_of(isa)));
  if (!build.constants().empty()) {
    // Halide aligns data to its target's vectors. The function is one store, which every instruction set has.
    const Machine widest = root_machine(machines.back());
    add(make_module(name, widest, {constants_function(prefix, build.constants())}), widest);
  }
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
    if (listing == Listing::stmt) text << module;
    if (listing != Listing::stmt)
      text << compiled(module, listing == Listing::llvm ? Halide::OutputFileType::llvm_assembly
                                                        : Halide::OutputFileType::assembly);
  }
  return text.str();
}

}  // namespace tilewright::gen
