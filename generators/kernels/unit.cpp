#include "kernels/unit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "files/files.h"
#include "halide/module.h"
#include "kernels/object_file.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {
namespace {

struct Request {
  std::string product;
  std::string unit;
  std::string target;
  std::vector<std::string> isas;
  std::vector<std::string> folders;
  std::vector<std::string> tuned;
  std::string output;
};

void generate(const Request& request, const Unit& unit) {
  ScheduleFolder schedules = [&](const std::string& name) {
    std::filesystem::path path;
    for (const std::string& folder : request.folders) {
      path = std::filesystem::path(folder) / name;
      if (std::filesystem::exists(path)) break;
    }
    return read_schedule(path);
  };
  for (const std::string& path : request.tuned) schedules.tuned.push_back(read_schedule(path));
  std::vector<Machine> machines;
  machines.reserve(request.isas.size());
  for (const std::string& isa : request.isas) machines.push_back(find_machine(request.target, isa));
  std::ranges::sort(machines, {}, &Machine::isa);

  if (request.product == "table") {
    write_file(request.output, "// Generated from the schedule files. Edit those instead.\n" +
                                   unit.contents(machines, schedules).table);
    return;
  }
  // A machine's object also holds what its extensions need of it.
  const Machine& machine = machines.front();
  std::vector<Machine> relatives = machines_of(request.target);
  std::erase_if(relatives, [&](const Machine& each) { return root_of(each.isa) != root_of(machine.isa); });
  write_file(request.output, unit.compile(unit.contents(relatives, schedules).kernels, machine));
}

}  // namespace

std::string Unit::compile(const std::vector<UnitKernel>& kernels, const Machine& machine) const {
  std::vector<LoweredKernel> lowered;
  for (const UnitKernel& kernel : kernels) {
    if (kernel.machine.isa == machine.isa) lowered.push_back(kernel.lower());
  }
  return compile_object(make_module(name, machine, lowered), machine);
}

const Unit& find_unit(const std::vector<Unit>& units, const std::string& name) {
  std::vector<std::string> names;
  for (const Unit& unit : units) {
    if (unit.name == name) return unit;
    names.push_back(unit.name);
  }
  throw std::runtime_error(fmt::format("unknown unit '{}'; the units are {}", name, fmt::join(names, ", ")));
}

int generator_main(int argc, char** argv, const std::vector<Unit>& units) {
  try {
    Request request;
    CLI::App app("Generates one unit of tilewright's stock library.");
    app.add_option("product", request.product)->required()->check(CLI::IsMember({"kernels", "table"}));
    app.add_option("unit", request.unit)->required();
    app.add_option("--target", request.target)->required();
    app.add_option("--isa", request.isas)->required();
    app.add_option("--schedules", request.folders)->required();
    app.add_option("--tuned", request.tuned);
    app.add_option("-o", request.output)->required();
    CLI11_PARSE(app, argc, argv);
    generate(request, find_unit(units, request.unit));
    return 0;
  } catch (const ScheduleError& error) {
    fmt::print(stderr, "{}\n", error.what());
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  } catch (const Halide::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
  return 1;
}

}  // namespace tilewright::gen
