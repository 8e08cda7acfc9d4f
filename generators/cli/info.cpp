#include <fmt/format.h>

#include <map>
#include <set>

#include "cli/command.h"
#include "contract/caches.h"
#include "contract/cpu_family.h"
#include "host/system.h"
#include "kernels/matmul_kernels.h"
#include "program/program.h"
#include "tilewright/context.h"
#include "tilewright/version.h"

namespace tilewright::cli {
namespace {

/// What the stock rules give each pair of types on this CPU.
void print_kernels() {
  const gen::ScheduleFolder stock = gen::stock_folder();
  fmt::print("kernels:\n");
  std::vector<gen::MatmulTypes> all = gen::stock_types();
  for (const detail::BlockFormatRow& row : detail::kBlockFormats)
    all.push_back(gen::block_matmul_types(ElementType::i8, gen::codings_of(row.format).front()));
  for (const gen::MatmulTypes& types : all) {
    const std::vector<gen::MatmulSchedule> rules =
        gen::MatmulRules(stock, gen::host_machine(), types, detail::cpu_family()).stock();
    std::set<std::string> names;
    for (const gen::MatmulSchedule& rule : rules) {
      for (const gen::KernelRecipe& kernel : gen::rule_kernels(rule)) names.insert(kernel.name);
    }
    names.erase("");
    fmt::print("  {} x {}: {} kernels in {} rules; for large matrices, {}\n", name_of(types.lhs),
               types.blocks ? name_of(types.blocks->format) : name_of(types.rhs), names.size(), rules.size(),
               gen::rule_kernels(rules.back()).front().name);
  }
}

void print_info() {
  if (detail::usable_isas() == 0) throw std::runtime_error(detail::no_usable_isa("info").message());
  std::vector<std::string> supported;
  for (const gen::Machine& machine : gen::machines_of(gen::host_target())) {
    if (detail::contains(detail::hardware_isas(), machine.isa)) supported.push_back(machine.isa_name());
  }
  std::map<std::string, std::vector<std::string>> targets;
  for (const std::string& target : gen::target_names()) {
    for (const gen::Machine& machine : gen::machines_of(target))
      targets[target].push_back(machine.isa_name());
  }
  fmt::print("tilewright {}\n", TILEWRIGHT_VERSION);
  fmt::print("CPU: {} (family {})\n", host::cpu_name(), name_of(detail::cpu_family()));
  const auto [l1, l2] = detail::cpu_caches();
  fmt::print("caches: {}K of L1 and {}K of L2 for each core\n", l1 >> 10, l2 >> 10);
  fmt::print("threads: {}\n", default_threads());
  fmt::print("instruction set: {} (the CPU has {})\n", instruction_set(), fmt::join(supported, ", "));
  print_kernels();
  fmt::print("targets:\n");
  for (const auto& [target, isas] : targets) {
    fmt::print("  {}{}: {}\n", target, target == gen::host_target() ? " (host)" : "", fmt::join(isas, ", "));
  }
}

}  // namespace

Command info_command() {
  return {"info",
          "Show the CPU, the chosen instruction set, the kernels and the targets",
          {},
          print_info,
          "tilewright info\n"
          "# What a CPU with nothing beyond SSE2 would run.\n"
          "TILEWRIGHT_ISA=sse2 tilewright info"};
}

}  // namespace tilewright::cli
