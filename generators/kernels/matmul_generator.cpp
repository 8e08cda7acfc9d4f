// The generator of the units matmul_TYPE: the kernels for one type of rhs, and the table that lists them with
// their rules.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <map>
#include <ranges>
#include <set>

#include "kernels/stage_kernels.h"
#include "kernels/unit.h"

namespace tilewright::gen {
namespace {

/// A detail::MatmulEntry.
struct Entry {
  Isa isa;
  detail::Cpu cpu;
  ElementType lhs;
  std::vector<detail::MatmulRule> rules;
  std::vector<KernelRecipe> kernels;
  std::vector<KernelRecipe> stages;
};

Entry entry_of(Isa isa, detail::Cpu cpu, const MatmulTypes& types, const MatmulRules& rules) {
  Entry entry = {isa, cpu, types.lhs, {}, {}, epilogue_kernels(rules.machine(), types)};
  for (const MatmulSchedule& schedule : rules.stock()) {
    entry.rules.push_back(schedule.rule);
    entry.rules.back().first_kernel = static_cast<int>(entry.kernels.size());
    for (const KernelRecipe& kernel : rule_kernels(schedule)) entry.kernels.push_back(kernel);
  }
  return entry;
}

/// An extension has entries only for the types that it has rules for, and so has a family of CPUs.
std::vector<Entry> entries_of(const Machine& machine, const ScheduleFolder& schedules, ElementType rhs) {
  std::vector<Entry> entries;
  for (const MatmulTypes& types : stock_types(rhs)) {
    const MatmulRules common(schedules, machine, types);
    for (const detail::Cpu cpu : common.tuned_cpus()) {
      const MatmulRules tuned(schedules, machine, types, cpu);
      if (tuned.has_own_rules()) entries.push_back(entry_of(machine.isa, cpu, types, tuned));
    }
    if (common.has_own_rules()) entries.push_back(entry_of(machine.isa, detail::Cpu::other, types, common));
  }
  return entries;
}

std::string symbol_of(const KernelRecipe& kernel) {
  return kernel.name.empty() ? "nullptr" : "tilewright_" + kernel.name;
}

/// A machine's object also holds what its extensions need of it.
std::vector<LoweredKernel> lower_kernels(const Machine& machine, const ScheduleFolder& schedules,
                                         ElementType rhs) {
  std::vector<LoweredKernel> lowered;
  std::set<std::string> done;
  for (const Machine& user : machines_of(machine.target)) {
    if (root_machine(user).isa != root_machine(machine).isa) continue;
    for (const Entry& entry : entries_of(user, schedules, rhs)) {
      for (const auto* list : {&entry.kernels, &entry.stages}) {
        for (const KernelRecipe& kernel : *list) {
          if (kernel.name.empty() || kernel.machine.isa != machine.isa || !done.insert(kernel.name).second)
            continue;
          lowered.push_back(kernel.lower(symbol_of(kernel)));
        }
      }
    }
  }
  return lowered;
}

class TableWriter {
 public:
  void add(const Entry& entry) {
    std::vector<std::string> rules;
    for (const detail::MatmulRule& rule : entry.rules) {
      const auto bytes = std::bit_cast<std::array<unsigned char, sizeof rule>>(rule);
      rules.push_back(fmt::format("std::bit_cast<MatmulRule>(RuleBytes{{{}}})", fmt::join(bytes, ",")));
    }
    const std::string rule_array = array("MatmulRule", rules);
    const std::string kernels = kernel_array(entry.kernels);
    entries_.push_back(fmt::format("{{Isa::{}, ElementType::{}, {}, {}, {}, Cpu::{}}}",
                                   detail::name_of(entry.isa), name_of(entry.lhs), rule_array, kernels,
                                   kernel_array(entry.stages), name_of(entry.cpu)));
  }

  std::string finish(ElementType rhs) {
    std::vector<std::string> movers(4, "nullptr");
    for (const auto& [lhs, same, sum] : stock_types(rhs)) {
      // An 8-bit lhs may be converted to 16 bits.
      for (const int bytes :
           {size_of(lhs), size_of(rhs), size_of(sum), size_of(rhs) == 1 ? 2 : size_of(rhs)}) {
        movers[std::countr_zero<unsigned>(bytes)] = fmt::format("&tilewright_move_{}", bytes);
      }
    }
    const std::string entries = array("MatmulEntry", entries_);
    return fmt::format(
        "#include <array>\n#include <bit>\n\n#include \"contract/matmul_table.h\"\n\nnamespace "
        "tilewright::detail {{\n"
        "using RuleBytes = std::array<unsigned char, sizeof(MatmulRule)>;\n{0}"
        "extern \"C\" constinit const MatmulTable tilewright_table_{1} = {{ElementType::{1}, {2}, "
        "{{{3}}}, direct_paths_of(ElementType::{1})}};\n}}\n",
        source_, name_of(rhs), entries, fmt::join(movers, ", "));
  }

 private:
  std::string kernel_array(const std::vector<KernelRecipe>& kernels) {
    std::vector<std::string> symbols;
    for (const KernelRecipe& kernel : kernels) {
      symbols.push_back(symbol_of(kernel));
      if (!kernel.name.empty()) source_ += declare_kernel(symbols.back());
    }
    return array("Kernel", symbols);
  }

  /// Returns its name. Equal arrays are written once.
  std::string array(std::string_view type, const std::vector<std::string>& items) {
    const std::string body = fmt::format("{}", fmt::join(items, ",\n    "));
    const auto [at, added] = arrays_.emplace(body, fmt::format("array{}", arrays_.size()));
    if (added) source_ += fmt::format("static constexpr {} {}[] = {{\n    {}}};\n", type, at->second, body);
    return at->second;
  }

  std::string source_;
  std::map<std::string, std::string> arrays_;
  std::vector<std::string> entries_;
};

Unit find_matmul_unit(const std::string& name) {
  std::vector<std::string> names;
  for (const detail::RhsRow& row : detail::kRhsTypes) {
    const ElementType rhs = row.rhs;
    if (name != names.emplace_back(fmt::format("matmul_{}", name_of(rhs)))) continue;
    return {[=](const Machine& machine, const ScheduleFolder& schedules) {
              return lower_kernels(machine, schedules, rhs);
            },
            [=](const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
              TableWriter table;
              for (const Machine& machine : std::views::reverse(machines)) {
                for (const Entry& entry : entries_of(machine, schedules, rhs)) table.add(entry);
              }
              return table.finish(rhs);
            },
            std::ranges::count(row.lhs(), ElementType::f16) != 0};
  }
  throw std::runtime_error(fmt::format("unknown unit '{}'; the units are {}", name, fmt::join(names, ", ")));
}

}  // namespace
}  // namespace tilewright::gen

int main(int argc, char** argv) {
  return tilewright::gen::generator_main(argc, argv, tilewright::gen::find_matmul_unit);
}
