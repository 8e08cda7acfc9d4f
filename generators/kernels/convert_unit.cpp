#include "kernels/convert_unit.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "kernels/move_kernels.h"
#include "kernels/move_source.h"

namespace tilewright::gen {
namespace {

/// Appends the table for one pair of types. Its one walk takes a whole block at a time.
void add_conversions(UnitContents& contents, const std::vector<Machine>& machines, ElementType from,
                     ElementType to) {
  const std::string name = fmt::format("convert_{}_{}", name_of(from), name_of(to));
  std::string movers;
  for (const Machine& machine : std::views::reverse(machines)) {
    if (machine.is_extension()) continue;
    std::string runs;
    // A vector of the narrower type, a lane of f32, and one element.
    for (const int run : std::set<int, std::greater<>>{machine.lanes(2), std::min(4, machine.lanes(2)), 1}) {
      const MoveKernel kernel = {fmt::format("tilewright_{}_{}_{}", name, run, machine.isa_name()), machine,
                                 size_of(to)};
      contents.kernels.push_back({kernel.symbol, machine, [=] { return kernel.convert(run, from, to); }});
      contents.table += declare_kernel(kernel.symbol);
      runs += fmt::format("{{{}, {}}}, ", run, kernel.symbol);
    }
    const std::string copies = name + "_" + machine.isa_name();
    contents.table += fmt::format("static constexpr RunKernel {}[] = {{{}}};\n", copies, runs);
    movers += fmt::format(
        "    {{Isa::{}, {}, {}, {{}}, {{}}, one_block, Cpu::other, nullptr, {{}}, nullptr, {}}},\n",
        machine.isa_name(), size_of(to), copies, size_of(from));
  }
  contents.table += define_move_table(name, movers);
}

UnitContents convert_contents(const std::vector<Machine>& machines, const ScheduleFolder&) {
  UnitContents contents;
  contents.table = kMoveTableStart;
  contents.table +=
      "static constexpr WalkRule one_block[] = {{INT64_MAX, 1, 1, INT64_MAX, Side::from, Side::from, "
      "INT64_MAX, 1, false}};\n";
  constexpr ElementType kFloats[] = {ElementType::f32, ElementType::f16, ElementType::bf16};
  for (const ElementType from : kFloats) {
    for (const ElementType to : kFloats) {
      if (from != to) add_conversions(contents, machines, from, to);
    }
  }
  contents.table += "}\n";
  return contents;
}

}  // namespace

Unit convert_unit() { return {"convert", convert_contents}; }

}  // namespace tilewright::gen
