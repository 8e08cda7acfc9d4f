#include "library/parts.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/files.h"
#include "kernels/decoder_unit.h"
#include "kernels/matmul_unit.h"
#include "kernels/move_unit.h"
#include "kernels/pack_unit.h"

namespace tilewright::gen {
namespace {

/// `which` is as tilewright_add_unit takes it.
std::vector<Machine> machines_of_unit(std::vector<Machine> machines, const std::string& which) {
  if (which != "all") std::erase_if(machines, std::mem_fn(&Machine::is_extension));
  if (which == "lowest") machines.erase(machines.begin() + 1, machines.end());
  return machines;
}

}  // namespace

std::vector<LibraryPart> plan_parts(const StockTree& stock, const std::vector<Machine>& machines,
                                    const std::vector<Section>& schedules, const Progress& progress) {
  for (const Machine& machine : machines) {
    if (const Machine root = root_machine(machine);
        std::ranges::count(machines, root.isa, &Machine::isa) == 0) {
      throw std::runtime_error(fmt::format("{} only adds to {}, so --isa must name that too",
                                           machine.isa_name(), root.isa_name()));
    }
  }
  ScheduleFolder folder = stock_folder();
  folder.tuned.insert(folder.tuned.begin(), schedules.begin(), schedules.end());
  std::vector<Unit> units = matmul_units();
  std::ranges::copy(move_units(), std::back_inserter(units));
  std::ranges::copy(pack_units(), std::back_inserter(units));
  units.push_back(decoder_unit());
  std::vector<LibraryPart> parts;
  progress(0, stock.units.size());
  for (const StockTree::BuiltUnit& built : stock.units) {
    const Unit& unit = find_unit(units, built.name);
    const std::vector<Machine> own = machines_of_unit(machines, built.isas);
    parts.push_back({unit, built, own, unit.contents(own, folder)});
    progress(parts.size(), stock.units.size());
  }
  return parts;
}

NewObject table_object(const LibraryPart& part, const Tools& tools, Tools::Options options) {
  // A table is only constant data, so few of the runtime's options matter to it.
  options.insert(options.end(), {"-O2", "-fvisibility=hidden", "-fdata-sections", "-fno-exceptions"});
  const std::filesystem::path source = tools.scratch(part.unit.name + "_table.cpp");
  const std::filesystem::path object = tools.scratch(part.built.table_member);
  write_file(source, part.contents.table);
  return {object, tools.version() + part.contents.table, tools.compilation(source, object, options)};
}

}  // namespace tilewright::gen
