#include "kernels/unit.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <fstream>

#include "halide/module.h"
#include "kernels/instruction_check.h"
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

  if (request.product == "kernels") {
    const Machine machine = unit.converts_f16 ? with_f16_conversions(machines.front()) : machines.front();
    write_object(make_module(request.unit, machine, unit.kernels(machine, schedules)), machine,
                 request.output);
    return;
  }
  const std::string table = unit.table(machines, schedules);
  std::ofstream file(request.output);
  file << "// Generated from the schedule files. Edit those instead.\n" << table;
  if (!file.flush()) throw std::runtime_error("cannot write " + request.output);
}

}  // namespace

int generator_main(int argc, char** argv, const std::function<Unit(const std::string& name)>& find_unit) {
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
    generate(request, find_unit(request.unit));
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
