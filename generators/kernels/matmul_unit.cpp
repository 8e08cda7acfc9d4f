#include "kernels/matmul_unit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <map>
#include <set>
#include <utility>

#include "kernels/block_kernels.h"
#include "kernels/rule_descriptions.h"
#include "kernels/stage_kernels.h"

namespace tilewright::gen {
namespace {

/// A detail::MatmulEntry.
struct Entry {
  Isa isa;
  detail::Cpu cpu;
  ElementType lhs;
  std::vector<MatmulSchedule> rules;
  std::vector<KernelRecipe> kernels;
  std::vector<KernelRecipe> stages;
};

/// Saves the size of each kernel whose work another of them can do.
void use_stand_ins(std::vector<KernelRecipe>& kernels) {
  std::map<std::string, KernelRecipe> by_name;
  for (const KernelRecipe& kernel : kernels) by_name.emplace(kernel.name, kernel);
  for (KernelRecipe& kernel : kernels) {
    for (const std::string& name : std::vector(kernel.stand_ins)) {
      if (const auto found = by_name.find(name); found != by_name.end()) kernel = found->second;
    }
  }
}

Entry entry_of(Isa isa, detail::Cpu cpu, const MatmulTypes& types, const MatmulRules& rules) {
  Entry entry = {isa, cpu, types.lhs, rules.stock(), {}, epilogue_kernels(rules.machine(), types)};
  for (MatmulSchedule& schedule : entry.rules) {
    const std::vector<KernelRecipe> kernels = rule_kernels(schedule);
    // Many rules differ only in their blocks, and share one list.
    const auto same =
        std::ranges::search(entry.kernels, kernels, {}, &KernelRecipe::name, &KernelRecipe::name);
    schedule.rule.first_kernel = static_cast<int>(same.begin() - entry.kernels.begin());
    if (same.empty()) entry.kernels.insert(entry.kernels.end(), kernels.begin(), kernels.end());
  }
  use_stand_ins(entry.kernels);
  return entry;
}

/// An extension has entries only for the types that it has rules for, and so has a family of CPUs.
std::vector<Entry> entries_of(const Machine& machine, const ScheduleFolder& schedules,
                              const std::vector<MatmulTypes>& all_types) {
  std::vector<Entry> entries;
  for (const MatmulTypes& types : all_types) {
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

/// Adds those of the entry's kernels whose symbols are not `listed` yet.
void list_kernels(const Entry& entry, std::set<std::string>& listed, std::vector<UnitKernel>& kernels) {
  const auto add = [&](const KernelRecipe& kernel, const std::optional<Section>& rule) {
    const std::string symbol = symbol_of(kernel);
    if (kernel.name.empty() || !listed.insert(symbol).second) return;
    kernels.push_back({symbol, kernel.machine, [=] { return kernel.lower(symbol); }, rule});
  };
  for (const MatmulSchedule& schedule : entry.rules) {
    for (int i = schedule.rule.first_kernel; i < schedule.rule.helper(detail::kHelperCount); ++i)
      add(entry.kernels[i], schedule.keys.source);
  }
  for (const KernelRecipe& stage : entry.stages) add(stage, std::nullopt);
}

/// The types that a table's matmuls copy. Only the first kind gets kernels that transpose.
struct Moved {
  std::vector<ElementType> in_any_order;
  std::vector<ElementType> in_runs = {};
};

class TableWriter {
 public:
  explicit TableWriter(RuleDescriptions& descriptions) : descriptions_(descriptions) {}

  void add(const Entry& entry) {
    std::vector<std::string> rules, described;
    for (const MatmulSchedule& schedule : entry.rules) {
      const auto bytes = std::bit_cast<std::array<unsigned char, sizeof schedule.rule>>(schedule.rule);
      rules.push_back(fmt::format("std::bit_cast<MatmulRule>(RuleBytes{{{}}})", fmt::join(bytes, ",")));
      described.push_back(descriptions_.add(schedule.keys.source.value(),
                                            [&] { return matmul_key_table().write(schedule.keys); }));
    }
    const std::string rule_array = array("MatmulRule", rules);
    const std::string kernels = kernel_array(entry.kernels);
    const std::string stages = kernel_array(entry.stages);
    entries_.push_back(fmt::format("{{Isa::{}, ElementType::{}, {}, {}, {}, Cpu::{}, {}}}",
                                   detail::name_of(entry.isa), name_of(entry.lhs), rule_array, kernels,
                                   stages, name_of(entry.cpu), array("tilewright_rule", described)));
  }

  /// Returns what a MatmulTable of the entries so far is initialized with, and forgets them.
  std::string table(ElementType rhs, const Moved& moved) {
    std::vector<std::string> movers(4, "nullptr");
    const auto use = [&](const char* kind, const std::vector<ElementType>& types) {
      for (const ElementType type : types)
        movers[std::countr_zero<unsigned>(size_of(type))] =
            fmt::format("&tilewright_{}_move_{}", kind, size_of(type));
    };
    use("run", moved.in_runs);
    use("matmul", moved.in_any_order);
    const std::string entries = array("MatmulEntry", std::exchange(entries_, {}));
    return fmt::format("{{ElementType::{0}, {1}, {{{2}}}, direct_paths_of(ElementType::{0}), kTunedRules}}",
                       name_of(rhs), entries, fmt::join(movers, ", "));
  }

  /// The whole source, which ends in `definitions`.
  std::string finish(const std::string& definitions) {
    const std::string tuned = descriptions_.define_tuned(source_);
    return fmt::format(
        "#include <array>\n#include <bit>\n\n#include \"contract/block_table.h\"\n\nnamespace "
        "tilewright::detail {{\n"
        "using RuleBytes = std::array<unsigned char, sizeof(MatmulRule)>;\n{}"
        "static constexpr std::span<const tilewright_rule> kTunedRules = {};\n{}}}\n",
        source_, tuned, definitions);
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

  RuleDescriptions& descriptions_;
  std::string source_;
  std::map<std::string, std::string> arrays_;
  std::vector<std::string> entries_;
};

/// Gathers the kernels and the tables of one unit.
struct UnitBuilder {
  UnitBuilder(const std::vector<Machine>& for_machines, const ScheduleFolder& folder)
      : machines(for_machines), schedules(folder), descriptions(folder), writer(descriptions) {}

  /// Returns what the MatmulTable of these types is initialized with.
  std::string add_table(const std::vector<MatmulTypes>& types, const Moved& moved) {
    std::vector<Entry> best_first;
    for (const Machine& machine : machines) {
      const std::vector<Entry> entries = entries_of(machine, schedules, types);
      for (const Entry& entry : entries) list_kernels(entry, listed, kernels);
      best_first.insert(best_first.begin(), entries.begin(), entries.end());
    }
    for (const Entry& entry : best_first) writer.add(entry);
    return writer.table(types.front().rhs, moved);
  }

  UnitContents finish(const std::string& definitions) {
    return {kernels, writer.finish(definitions), descriptions.tuned_rules()};
  }

  const std::vector<Machine>& machines;
  const ScheduleFolder& schedules;
  std::vector<UnitKernel> kernels;
  std::set<std::string> listed;
  RuleDescriptions descriptions;
  TableWriter writer;
};

UnitContents matmul_contents(const std::vector<Machine>& machines, const ScheduleFolder& schedules,
                             ElementType rhs) {
  std::vector<ElementType> moved;
  for (const MatmulTypes& types : stock_types(rhs)) {
    // An 8-bit lhs may be converted to 16 bits.
    moved.insert(moved.end(), {types.lhs, rhs, types.sum, size_of(rhs) == 1 ? ElementType::i16 : rhs});
  }
  UnitBuilder unit(machines, schedules);
  return unit.finish(fmt::format("extern \"C\" constinit const MatmulTable tilewright_table_{} = {};\n",
                                 name_of(rhs), unit.add_table(stock_types(rhs), {moved})));
}

/// With the kernels that the formats share.
UnitContents format_contents(const std::vector<Machine>& machines, const ScheduleFolder& schedules,
                             BlockFormat format) {
  using enum ElementType;
  UnitBuilder unit(machines, schedules);
  // Activations are seldom transposed, and the kernels that do that for 16 bits would add 40 KB to an app.
  const Moved moved = {.in_any_order = {f32}, .in_runs = {f16}};
  std::vector<std::string> codings;
  for (const BlockTypes& blocks : codings_of(format)) {
    const auto& [bits, group, shift, scale_type, has_sub_scales, is_expanded] = blocks.coding;
    codings.push_back(fmt::format(
        "{{{{{}, {}, Shift{{{}}}, ElementType::{}, {}}}, {}}}", bits, group, static_cast<int>(shift),
        name_of(scale_type), has_sub_scales,
        unit.add_table({block_matmul_types(i8, blocks), block_matmul_types(f32, blocks)}, moved)));
  }
  return unit.finish(fmt::format(
      "static constexpr CodingTable codings[] = {{\n    {1}}};\n"
      "extern \"C\" constinit const BlockTable tilewright_table_{0} = {{BlockFormat::{0}, codings}};\n",
      name_of(format), fmt::join(codings, ",\n    ")));
}

bool is_shared_by_formats(const UnitKernel& kernel) {
  return kernel.symbol.find(kSharedByFormats) != std::string::npos;
}

/// The rules for floats name all of them, and are the same for every coding of a format.
UnitContents shared_by_formats(const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
  UnitContents contents;
  std::set<std::string> listed;
  for (const detail::BlockFormatRow& row : detail::kBlockFormats) {
    const MatmulTypes types = block_matmul_types(ElementType::f32, codings_of(row.format).front());
    for (const Machine& machine : machines) {
      for (const Entry& entry : entries_of(machine, schedules, {types}))
        list_kernels(entry, listed, contents.kernels);
    }
  }
  std::erase_if(contents.kernels, std::not_fn(is_shared_by_formats));
  return contents;
}

}  // namespace

std::vector<Unit> matmul_units() {
  std::vector<Unit> units;
  for (const detail::RhsRow& row : detail::kRhsTypes) {
    units.push_back({fmt::format("matmul_{}", name_of(row.rhs)),
                     [rhs = row.rhs](const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
                       return matmul_contents(machines, schedules, rhs);
                     }});
  }
  for (const detail::BlockFormatRow& row : detail::kBlockFormats) {
    const auto contents = [format = row.format](const std::vector<Machine>& machines,
                                                const ScheduleFolder& schedules) {
      UnitContents own = format_contents(machines, schedules, format);
      std::erase_if(own.kernels, is_shared_by_formats);
      return own;
    };
    units.push_back({fmt::format("matmul_{}", name_of(row.format)), contents});
  }
  units.push_back({fmt::format("matmul_{}", kSharedByFormats), shared_by_formats});
  return units;
}

}  // namespace tilewright::gen
