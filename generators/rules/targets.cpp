#include "rules/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

namespace tilewright::gen {
namespace {

using detail::Architecture;

struct TargetRow {
  const char* name;
  Architecture architecture;
  const char* halide_base;
};

constexpr TargetRow kTargets[] = {{"x86-64-linux", Architecture::x86_64, "x86-64-linux"},
                                  {"arm-64-linux", Architecture::arm_64, "arm-64-linux"},
                                  {"riscv-64-linux", Architecture::riscv_64, "riscv-64-linux"},
                                  {"wasm-32-wasi", Architecture::wasm_32, "wasm-32-wasmrt"}};

std::vector<Machine> list_machines() {
  std::vector<Machine> machines;
  for (const TargetRow& target : kTargets) {
    for (const detail::IsaRow& row : detail::kIsas) {
      if (row.architecture != target.architecture) continue;
      machines.push_back({target.name, target.halide_base, row.isa, row.halide_features, row.vector_bytes,
                          row.vector_registers});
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

std::vector<Machine> machines_of(std::string_view target) {
  std::vector<Machine> found;
  for (const Machine& machine : all_machines()) {
    if (machine.target == target) found.push_back(machine);
  }
  if (found.empty()) {
    throw std::runtime_error(
        fmt::format("unknown target '{}'; the targets are {}", target, fmt::join(target_names(), ", ")));
  }
  return found;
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
