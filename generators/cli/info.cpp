#include <fmt/format.h>

#include <fstream>
#include <map>

#include "cli/command.h"
#include "cpu/family.h"
#include "scheduling/targets.h"
#include "tilewright/context.h"
#include "tilewright/version.h"

namespace tilewright::cli {
namespace {

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "unknown";
}

void print_info() {
  if (detail::usable_isas() == 0) throw std::runtime_error(detail::no_usable_isa("info").message());
  std::vector<std::string> supported;
  std::map<std::string, std::vector<std::string>> targets;
  for (const gen::Machine& machine : gen::all_machines()) {
    targets[machine.target].push_back(machine.isa_name());
    if (machine.target == gen::host_target() && detail::contains(detail::hardware_isas(), machine.isa)) {
      supported.push_back(machine.isa_name());
    }
  }
  fmt::print("tilewright {}\n", TILEWRIGHT_VERSION);
  fmt::print("CPU: {} (family {})\n", cpu_name(), name_of(detail::cpu_family()));
  fmt::print("threads: {}\n", default_threads());
  fmt::print("instruction set: {} (the CPU has {})\n", instruction_set(), fmt::join(supported, ", "));
  fmt::print("targets:\n");
  for (const auto& [target, isas] : targets) {
    fmt::print("  {}{}: {}\n", target, target == gen::host_target() ? " (host)" : "", fmt::join(isas, ", "));
  }
}

}  // namespace

Command info_command() {
  return {"info", "Show the CPU, the chosen instruction set, the kernels and the targets", {}, print_info};
}

}  // namespace tilewright::cli
