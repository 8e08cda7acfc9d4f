#include "rules/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <stdexcept>

#include "files/text.h"

namespace tilewright::gen {
namespace {

using detail::Architecture;

struct TargetRow {
  std::string_view name;
  Architecture architecture;
  ObjectFormat format;
  const char* halide_base;
};

constexpr TargetRow kTargets[] = {
    {"x86-64-linux", Architecture::x86_64, ObjectFormat::elf, "x86-64-linux"},
    {"arm-64-linux", Architecture::arm_64, ObjectFormat::elf, "arm-64-linux"},
    {"riscv-64-linux", Architecture::riscv_64, ObjectFormat::elf, "riscv-64-linux"},
    {"wasm-32-wasi", Architecture::wasm_32, ObjectFormat::wasm, "wasm-32-wasmrt"},
    {"x86-64-windows", Architecture::x86_64, ObjectFormat::coff, "x86-64-windows"},
    {"arm-64-osx", Architecture::arm_64, ObjectFormat::mach_o, "arm-64-osx"}};

const TargetRow& find_target(std::string_view name) {
  const TargetRow* found = std::ranges::find(kTargets, name, &TargetRow::name);
  if (found != std::end(kTargets)) return *found;
  throw std::runtime_error(
      fmt::format("unknown target '{}'; the targets are {}", name, fmt::join(target_names(), ", ")));
}

std::vector<Machine> list_machines() {
  std::vector<Machine> machines;
  for (const TargetRow& target : kTargets) {
    for (const Machine& machine : machines_of(target.name)) {
      if (std::ranges::count(machines, machine.isa, &Machine::isa) == 0) machines.push_back(machine);
    }
  }
  return machines;
}

}  // namespace

const std::vector<Machine>& all_machines() {
  static const std::vector<Machine> machines = list_machines();
  return machines;
}

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const TargetRow& target : kTargets) names.emplace_back(target.name);
  return names;
}

std::string host_target() { return "x86-64-linux"; }

ObjectFormat object_format(std::string_view target) { return find_target(target).format; }

std::vector<Machine> machines_of(std::string_view target) {
  const TargetRow& found = find_target(target);
  std::vector<Machine> machines;
  for (const detail::IsaRow& row : detail::kIsas) {
    if (row.architecture != found.architecture) continue;
    machines.push_back({std::string(target), found.halide_base, row.isa, row.halide_features,
                        row.vector_bytes, row.vector_registers});
  }
  return machines;
}

std::vector<Machine> chosen_machines(std::string_view target, const std::vector<std::string>& lists) {
  std::vector<Machine> all = machines_of(target);
  std::set<Isa> wanted;
  for (const std::string& list : lists) {
    for (const auto word : std::views::split(list, ','))
      wanted.insert(find_machine(target, to_lower({word.begin(), word.end()})).isa);
  }
  if (!wanted.empty())
    std::erase_if(all, [&](const Machine& machine) { return !wanted.contains(machine.isa); });
  return all;
}

Machine find_machine(std::string_view target, std::string_view isa) {
  std::vector<std::string> names;
  for (const Machine& machine : machines_of(target)) {
    if (machine.isa_name() == isa) return machine;
    names.push_back(machine.isa_name());
  }
  throw std::runtime_error(
      fmt::format("'{}' is not an instruction set of {}, which has {}", isa, target, fmt::join(names, ", ")));
}

Machine root_machine(const Machine& machine) {
  return find_machine(machine.target, name_of(detail::root_of(machine.isa)));
}

}  // namespace tilewright::gen
