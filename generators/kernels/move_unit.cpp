#include "kernels/move_unit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstddef>
#include <ranges>
#include <set>

#include "algorithms/move.h"
#include "halide/kernel_builder.h"
#include "kernels/rule_descriptions.h"
#include "rules/move_rules.h"
#include "scheduling/move_shuffles.h"

namespace tilewright::gen {
namespace {

using detail::MoveArguments;

/// A kernel under construction: the dimensions of its tile, innermost first, and then its run-time loops.
class MoveBuilder : public KernelBuilder {
 public:
  explicit MoveBuilder(int element_bytes) : type_(Halide::UInt(8 * element_bytes)) {}

  Halide::Var add_dim(const Halide::Expr& extent, const Halide::Expr& from, const Halide::Expr& to) {
    from_.push_back({from});
    to_.push_back({to, extent});
    return index_.emplace_back();
  }

  Halide::Func copy() {
    add_loops();
    return store(define_copy(input("from", type_, offsetof(MoveArguments, from), from_), index_));
  }

  Halide::Func fill() {
    add_loops();
    const Halide::Expr bits = scalar("bits", Halide::UInt(64), offsetof(MoveArguments, bits));
    return store(define_fill(Halide::cast(type_, bits), index_));
  }

 private:
  void add_loops() {
    using Loop = MoveArguments::Loop;
    for (int i = 0; i < detail::kMoveLoops; ++i) {
      const std::size_t loop = offsetof(MoveArguments, loops) + i * sizeof(Loop);
      const Halide::Expr count = integer(fmt::format("count{}", i), loop + offsetof(Loop, count));
      const Halide::Expr from = integer(fmt::format("from{}", i), loop + offsetof(Loop, from));
      const Halide::Expr to = integer(fmt::format("to{}", i), loop + offsetof(Loop, to));
      add_dim(count, from, to);
    }
  }

  Halide::Func store(const Halide::Func& func) {
    output(func, offsetof(MoveArguments, to), to_);
    return func;
  }

  Halide::Type type_;
  std::vector<Halide::Var> index_;
  std::vector<BufferDim> from_;
  std::vector<BufferDim> to_;
};

/// The kernels of one element size on one instruction set.
class MoveKernels {
 public:
  MoveKernels(const Machine& machine, const ScheduleFolder& schedules, int element_bytes)
      : machine_(machine),
        element_bytes_(element_bytes),
        rules_(read_move_rules(schedules("layout/" + machine.isa_name() + ".toml"), element_bytes)),
        walks_(library_walks(schedules, machine.isa, element_bytes)) {}

  void list(std::vector<UnitKernel>& kernels) const {
    const auto add_run = [&](std::string_view kind, int run, Halide::Func (MoveBuilder::*define)()) {
      kernels.push_back({symbol(kind, run), machine_, [=, *this] { return lower_run(kind, run, define); }});
    };
    for (const int run : rules_.copies) add_run("copy", run, &MoveBuilder::copy);
    for (const int run : rules_.fills) add_run("fill", run, &MoveBuilder::fill);
    for (const TransposeRule& rule : rules_.transposes)
      kernels.push_back({symbol(rule.tile), machine_, [rule, *this] { return lower_transpose(rule); }});
  }

  /// Appends the C++ for the kernels and rules to `source`, and returns the initializers of their Movers.
  std::string describe(std::string& source) const {
    std::vector<std::string> copies, fills, transposes;
    const auto declare = [&](const std::string& symbol) {
      source += declare_kernel(symbol);
      return symbol;
    };
    for (const int run : rules_.copies)
      copies.push_back(fmt::format("{}, {}", run, declare(symbol("copy", run))));
    for (const int run : rules_.fills)
      fills.push_back(fmt::format("{}, {}", run, declare(symbol("fill", run))));
    for (const auto& [tile, vector_bytes] : rules_.transposes) {
      transposes.push_back(fmt::format("{{{}, {}, {}, {}, {}}}, {}", tile.cell, tile.rows, tile.columns,
                                       tile.adjacent_rows, tile.adjacent_columns, declare(symbol(tile))));
    }
    std::string mover = fmt::format("Isa::{}, {}", machine_.isa_name(), element_bytes_);
    mover += ", " + define_array(source, "RunKernel", "copies", copies);
    mover += ", " + define_array(source, "RunKernel", "fills", fills);
    mover += ", " + define_array(source, "TransposeKernel", "transposes", transposes);
    std::set<detail::Cpu, std::greater<>> cpus = {detail::Cpu::other};
    for (const WalkKeys& keys : walks_) cpus.insert(keys.cpus.begin(), keys.cpus.end());
    std::string movers;
    for (const detail::Cpu cpu : cpus) {
      const std::string walks =
          define_array(source, "WalkRule", fmt::format("{}_walks", name_of(cpu)), describe_walks(cpu));
      movers += fmt::format("    {{{}, {}, Cpu::{}}},\n", mover, walks, name_of(cpu));
    }
    return movers;
  }

 private:
  std::vector<std::string> describe_walks(detail::Cpu cpu) const {
    std::vector<std::string> walks;
    for (const WalkKeys& keys : walks_) {
      if (!keys.suits(cpu)) continue;
      walks.push_back(
          fmt::format("std::bit_cast<WalkRule>(WalkBytes{{{}}})", fmt::join(keys.rule_bytes(), ",")));
    }
    return walks;
  }

  template <class Shape>
  std::string symbol(std::string_view kind, const Shape& shape) const {
    return fmt::format("tilewright_{}_u{}_{}_{}", kind, 8 * element_bytes_, shape, machine_.isa_name());
  }

  std::string symbol(const detail::TransposeTile& tile) const {
    std::string shape = fmt::format("{}x{}x{}", 1 << tile.rows, 1 << tile.columns, 1 << tile.cell);
    if (tile.adjacent_rows > 0) shape += fmt::format("_from{}", 1 << tile.adjacent_rows);
    if (tile.adjacent_columns > 0) shape += fmt::format("_to{}", 1 << tile.adjacent_columns);
    return symbol("transpose", shape);
  }

  LoweredKernel lower_run(std::string_view kind, int run, Halide::Func (MoveBuilder::*define)()) const {
    MoveBuilder builder(element_bytes_);
    const Halide::Var element = builder.add_dim(run, 1, 1);
    Halide::Func to = (builder.*define)();
    if (run > 1) to.vectorize(element);
    return builder.lower(symbol(kind, run), machine_);
  }

  LoweredKernel lower_transpose(const TransposeRule& rule) const {
    const detail::TransposeTile& tile = rule.tile;
    MoveBuilder builder(element_bytes_);
    const auto stride = [&](std::string_view name, std::size_t offset, int bit) {
      return builder.integer(fmt::format("{}{}", name, bit), offset + bit * sizeof(std::int32_t));
    };
    const int cell = 1 << tile.cell;
    std::vector<Halide::Var> dims = {builder.add_dim(cell, 1, 1)};
    for (int bit = 0; bit < tile.rows; ++bit) {
      const Halide::Expr from = bit < tile.adjacent_rows
                                    ? cell << tile.columns << bit
                                    : stride("row_from", offsetof(MoveArguments, row_from), bit);
      dims.push_back(builder.add_dim(2, from, cell << bit));
    }
    for (int bit = 0; bit < tile.columns; ++bit) {
      const Halide::Expr to = bit < tile.adjacent_columns
                                  ? cell << tile.rows << bit
                                  : stride("column_to", offsetof(MoveArguments, column_to), bit);
      dims.push_back(builder.add_dim(2, cell << bit, to));
    }
    mark_tile(builder.copy(), dims);
    LoweredKernel kernel = builder.lower(symbol(tile), machine_);
    transpose_in_registers(kernel, tile, element_bytes_,
                           rule.vector_bytes > 0 ? rule.vector_bytes : machine_.vector_bytes);
    return kernel;
  }

  /// Returns what a span of the array is initialized with.
  std::string define_array(std::string& source, std::string_view type, std::string_view what,
                           const std::vector<std::string>& items) const {
    if (items.empty()) return "{}";
    const std::string name = fmt::format("{}_{}", machine_.isa_name(), what);
    source += fmt::format("static constexpr {} {}[] = {{\n", type, name);
    for (const std::string& item : items) source += fmt::format("    {{{}}},\n", item);
    source += "};\n";
    return name;
  }

  Machine machine_;
  int element_bytes_;
  MoveRules rules_;
  std::vector<WalkKeys> walks_;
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

UnitContents move_contents(const std::vector<Machine>& machines, const ScheduleFolder& schedules,
                           int element_bytes) {
  UnitContents contents;
  RuleDescriptions descriptions(schedules);
  std::string source =
      "#include <array>\n#include <bit>\n\n#include \"contract/move_table.h\"\n\nnamespace "
      "tilewright::detail {\n"
      "using WalkBytes = std::array<unsigned char, sizeof(WalkRule)>;\n";
  std::string movers;
  for (const Machine& machine : std::views::reverse(machines)) {
    if (machine.is_extension()) continue;
    const MoveKernels kernels(machine, schedules, element_bytes);
    kernels.list(contents.kernels);
    movers += kernels.describe(source);
    add_tuned_walks(descriptions, schedules, machine.isa, element_bytes);
  }
  const std::string tuned = descriptions.define_tuned(source);
  contents.table =
      source + fmt::format(
                   "static constexpr Mover movers[] = {{\n{}}};\n"
                   "extern \"C\" constinit const MoveTable tilewright_move_{} = {{movers, {}}};\n}}\n",
                   movers, element_bytes, tuned);
  contents.tuned_rules = descriptions.tuned_rules();
  return contents;
}

}  // namespace

std::vector<Unit> move_units() {
  std::vector<Unit> units;
  for (const int bytes : {1, 2, 4, 8}) {
    units.push_back({fmt::format("move_{}", bytes),
                     [=](const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
                       return move_contents(machines, schedules, bytes);
                     }});
  }
  return units;
}

}  // namespace tilewright::gen
