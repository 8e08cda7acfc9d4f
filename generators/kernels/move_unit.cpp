#include "kernels/move_unit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "kernels/convert_unit.h"
#include "kernels/move_kernels.h"
#include "kernels/move_source.h"
#include "kernels/rule_descriptions.h"

namespace tilewright::gen {
namespace {

/// The kernels of one element size lie in three units. A linker keeps all the constants of an object or none,
/// so odd tiles would otherwise add to an app that only multiplies. Streaming needs a back end of its own.
enum class Part : std::uint8_t { common, odd_tiles, streamed };

/// Matmul moves single elements, or the groups of a dot product, which have this many bytes.
constexpr int kMatmulCellBytes = 4;

std::string stream_symbol(const Machine& machine) { return "tilewright_stream_" + machine.isa_name(); }

/// The initializers of the Movers of each table of contract/move_table.h.
struct MoverLists {
  std::string all;
  std::string for_programs;
  std::string for_matmul;
  std::string for_runs;
};

/// The kernels of one element size on one instruction set.
class MoveKernels {
 public:
  MoveKernels(const Machine& machine, const ScheduleFolder& schedules, int element_bytes)
      : machine_(machine),
        element_bytes_(element_bytes),
        walks_(library_walks(schedules, machine.isa, element_bytes)) {
    const MoveRules rules =
        read_move_rules(schedules("layout/" + machine.isa_name() + ".toml"), element_bytes);
    ordinary_ = copy_lists(rules, false);
    if (machine.has(detail::kStreamingStores)) streamed_ = copy_lists(rules.streamed, true);
    for (const int run : rules.fills) {
      fills_.push_back(add(Part::common, "fill", std::to_string(run), std::to_string(run),
                           [=](const MoveKernel& kernel) { return kernel.fill(run); }));
    }
  }

  void list(Part part, std::vector<UnitKernel>& kernels) const {
    for (const auto& [its_part, kernel] : kernels_) {
      if (its_part == part) kernels.push_back(kernel);
    }
  }

  /// Appends the C++ for the kernels and rules to `source`.
  void describe(std::string& source, MoverLists& movers) const {
    for (const auto& [part, kernel] : kernels_) source += declare_kernel(kernel.symbol);
    const bool streams = machine_.has(detail::kStreamingStores);
    if (streams) source += declare_kernel(stream_symbol(machine_));

    std::string runs = start_of_mover();
    runs += ", " + define_array(source, "RunKernel", "copies", ordinary_.copies);
    runs += ", " + define_array(source, "RunKernel", "fills", fills_);
    const std::string transposes =
        define_array(source, "TransposeKernel", "transposes", ordinary_.transposes);
    const std::string narrow = define_array(source, "TransposeKernel", "narrow", ordinary_.matmul_transposes);
    const std::string odd = define_array(source, "OddKernel", "odd_tiles", ordinary_.odd_tiles);
    const std::string streamed = define_streamed(source);
    const std::string stream = streams ? stream_symbol(machine_) : "nullptr";

    std::set<detail::Cpu, std::greater<>> cpus = {detail::Cpu::other};
    for (const WalkKeys& keys : walks_) cpus.insert(keys.cpus.begin(), keys.cpus.end());
    for (const detail::Cpu cpu : cpus) {
      const std::string walks = fmt::format(
          "{}, Cpu::{}",
          define_array(source, "WalkRule", fmt::format("{}_walks", name_of(cpu)), describe_walks(cpu)),
          name_of(cpu));
      movers.all +=
          fmt::format("    {{{}, {}, {}, {}, {}, {}}},\n", runs, transposes, walks, stream, odd, streamed);
      movers.for_programs += fmt::format("    {{{}, {}, {}, {}}},\n", runs, transposes, walks, stream);
      movers.for_matmul += fmt::format("    {{{}, {}, {}}},\n", runs, narrow, walks);
      movers.for_runs += fmt::format("    {{{}, {{}}, {}}},\n", runs, walks);
    }
  }

 private:
  /// The initializers of an array.
  using Items = std::vector<std::string>;

  struct CopyLists {
    Items copies;
    Items transposes;
    Items matmul_transposes;
    Items odd_tiles;
  };

  CopyLists copy_lists(const CopyRules& rules, bool streams) {
    const Part common = streams ? Part::streamed : Part::common;
    CopyLists lists;
    for (const int run : rules.copies) {
      lists.copies.push_back(add(common, "copy", std::to_string(run), std::to_string(run),
                                 [=](const MoveKernel& kernel) { return kernel.copy(run); }));
    }
    for (const TransposeRule& rule : rules.transposes) {
      const auto& [cell, rows, columns, adjacent_rows, adjacent_columns] = rule.tile;
      lists.transposes.push_back(
          add(common, "transpose", name_of(rule.tile),
              fmt::format("{{{}, {}, {}, {}, {}}}", cell, rows, columns, adjacent_rows, adjacent_columns),
              [=](const MoveKernel& kernel) { return kernel.transpose(rule); }));
      if (cell == 0 || element_bytes_ << cell <= kMatmulCellBytes)
        lists.matmul_transposes.push_back(lists.transposes.back());
    }
    for (const OddRule& rule : rules.odd_tiles) {
      const auto& [cell, rows, columns, dense] = rule.tile;
      lists.odd_tiles.push_back(add(
          streams ? Part::streamed : Part::odd_tiles, "transpose", name_of(rule.tile),
          fmt::format("{{{}, {}, {}, OddTile::Dense{{{}}}}}", cell, rows, columns, static_cast<int>(dense)),
          [=](const MoveKernel& kernel) { return kernel.transpose(rule); }));
    }
    return lists;
  }

  /// Returns the kernel's item, which starts with `fields`.
  std::string add(Part part, std::string_view kind, const std::string& shape, const std::string& fields,
                  const std::function<LoweredKernel(const MoveKernel&)>& lower) {
    const bool streams = part == Part::streamed;
    const MoveKernel kernel = {fmt::format("tilewright_{}{}_u{}_{}_{}", streams ? "streamed_" : "", kind,
                                           8 * element_bytes_, shape, machine_.isa_name()),
                               machine_, element_bytes_, streams};
    kernels_.emplace_back(part, UnitKernel{kernel.symbol, machine_, [=] { return lower(kernel); }});
    return fmt::format("{}, {}", fields, kernel.symbol);
  }

  std::string start_of_mover() const {
    return fmt::format("Isa::{}, {}", machine_.isa_name(), element_bytes_);
  }

  /// Returns the address of the Mover.
  std::string define_streamed(std::string& source) const {
    if (streamed_.copies.empty() && streamed_.transposes.empty() && streamed_.odd_tiles.empty())
      return "nullptr";
    Items copies = streamed_.copies;
    copies.emplace_back("1, nullptr");
    const std::string mover =
        fmt::format("{}, {}, {{}}, {}, {{}}, Cpu::other, nullptr, {}", start_of_mover(),
                    define_array(source, "RunKernel", "streamed_copies", copies),
                    define_array(source, "TransposeKernel", "streamed_transposes", streamed_.transposes),
                    define_array(source, "OddKernel", "streamed_odd_tiles", streamed_.odd_tiles));
    return define_array(source, "Mover", "streamed", {mover});
  }

  Items describe_walks(detail::Cpu cpu) const {
    Items walks;
    for (const WalkKeys& keys : walks_) {
      if (!keys.suits(cpu)) continue;
      walks.push_back(
          fmt::format("std::bit_cast<WalkRule>(WalkBytes{{{}}})", fmt::join(keys.rule_bytes(), ",")));
    }
    return walks;
  }

  /// Returns what a span of the array is initialized with.
  std::string define_array(std::string& source, std::string_view type, std::string_view what,
                           const Items& items) const {
    if (items.empty()) return "{}";
    const std::string name = fmt::format("{}_{}", machine_.isa_name(), what);
    source += fmt::format("static constexpr {} {}[] = {{\n", type, name);
    for (const std::string& item : items) source += fmt::format("    {{{}}},\n", item);
    source += "};\n";
    return name;
  }

  Machine machine_;
  int element_bytes_;
  std::vector<WalkKeys> walks_;
  std::vector<std::pair<Part, UnitKernel>> kernels_;
  CopyLists ordinary_;
  CopyLists streamed_;
  Items fills_;
};

void add_tuned_walks(RuleDescriptions& descriptions, const ScheduleFolder& schedules, Isa isa,
                     int element_bytes) {
  for (const Section& file : schedules.tuned) {
    for (const Section& rule : file.tables(walk_key_table().header)) {
      const WalkKeys keys = walk_key_table().read(rule);
      if (keys.applies(isa, element_bytes))
        descriptions.add(rule, [&] { return walk_key_table().write(keys); });
    }
  }
}

/// The common part has the tables, which name the kernels of the others too.
UnitContents move_contents(const std::vector<Machine>& machines, const ScheduleFolder& schedules,
                           int element_bytes, Part part) {
  UnitContents contents;
  RuleDescriptions descriptions(schedules);
  std::string source = kMoveTableStart;
  source += "using WalkBytes = std::array<unsigned char, sizeof(WalkRule)>;\n";
  MoverLists movers;
  for (const Machine& machine : std::views::reverse(machines)) {
    if (machine.is_extension()) continue;
    const MoveKernels kernels(machine, schedules, element_bytes);
    kernels.list(part, contents.kernels);
    kernels.describe(source, movers);
    add_tuned_walks(descriptions, schedules, machine.isa, element_bytes);
  }
  if (part != Part::common) return contents;
  const std::string tuned = descriptions.define_tuned(source);
  contents.table = source + define_move_table(fmt::format("move_{}", element_bytes), movers.all, tuned) +
                   define_move_table(fmt::format("program_move_{}", element_bytes), movers.for_programs) +
                   define_move_table(fmt::format("matmul_move_{}", element_bytes), movers.for_matmul) +
                   define_move_table(fmt::format("run_move_{}", element_bytes), movers.for_runs) + "}\n";
  contents.tuned_rules = descriptions.tuned_rules();
  return contents;
}

/// The kernels that stream whole lines out of a buffer, for every element size.
UnitContents stream_contents(const std::vector<Machine>& machines, const ScheduleFolder&) {
  UnitContents contents;
  for (const Machine& machine : machines) {
    const MoveKernel kernel = {stream_symbol(machine), machine, 4};
    if (!machine.is_extension() && machine.has(detail::kStreamingStores))
      contents.kernels.push_back({kernel.symbol, machine, [=] { return kernel.stream(); }});
  }
  return contents;
}

}  // namespace

std::vector<Unit> move_units() {
  constexpr std::pair<const char*, Part> kParts[] = {
      {"move", Part::common}, {"odd_tiles", Part::odd_tiles}, {"streamed", Part::streamed}};
  std::vector<Unit> units = {{"stream", stream_contents}, convert_unit()};
  for (const int bytes : {1, 2, 4, 8}) {
    for (const auto& part : kParts) {
      units.push_back({fmt::format("{}_{}", part.first, bytes),
                       [=](const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
                         return move_contents(machines, schedules, bytes, part.second);
                       }});
    }
  }
  return units;
}

}  // namespace tilewright::gen
