// A unit is the part of the stock library that an app links or drops as a whole, such as matmul_f32: kernels
// for each instruction set, and one C++ table that lists them with their rules. The build, `tilewright
// library` and the tuner all make units from these definitions.
#pragma once

#include <Halide.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "halide/lowered_kernel.h"
#include "rules/schedule_file.h"
#include "rules/targets.h"

namespace tilewright::gen {

struct UnitKernel {
  /// Tuned schedules never change the code behind a symbol. They only ask for more symbols.
  std::string symbol;
  /// What it must be compiled for.
  Machine machine;
  std::function<LoweredKernel()> lower;
  /// The first rule that needs it, if that may be a tuned one.
  std::optional<Section> rule = {};
};

struct UnitContents {
  /// Each once. Listing them is cheap, and lowering them is not.
  std::vector<UnitKernel> kernels;
  /// C++ source. It is empty if another unit's table lists these kernels.
  std::string table;
  /// Those of the tuned schedules' rules that the table holds.
  std::vector<Section> tuned_rules;
};

struct Unit {
  std::string name;
  /// The machines come from the baseline up. Throws ScheduleError for a rule that is not valid.
  std::function<UnitContents(const std::vector<Machine>&, const ScheduleFolder&)> contents;

  /// The bytes of an object file with those of `kernels` that are for `machine`. There may be none, where an
  /// instruction set adds nothing to the one below it.
  std::string compile(const std::vector<UnitKernel>& kernels, const Machine& machine) const;
};

/// Throws std::runtime_error, listing the valid names, if there is none.
const Unit& find_unit(const std::vector<Unit>& units, const std::string& name);

/// The C++ that declares a kernel. It is hidden, so that a shared library neither exports it nor takes
/// another's.
inline std::string declare_kernel(const std::string& symbol) {
  return R"(extern "C" [[gnu::visibility("hidden")]] int )" + symbol + "(const void*);\n";
}

/// The main function of a generator program, which the build runs as:
///   PROGRAM kernels UNIT --target T --isa ISA    --schedules DIR... -o FILE.o
///   PROGRAM table   UNIT --target T --isa ISA... --schedules DIR... -o FILE.cpp
/// A schedule comes from the first folder that has it. --tuned FILE... names the tuned ones.
int generator_main(int argc, char** argv, const std::vector<Unit>& units);

}  // namespace tilewright::gen
