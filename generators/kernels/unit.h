// A unit is the part of the stock library that an app links or drops as a whole, such as matmul_f32: one
// object of kernels for each instruction set, and one C++ table that lists them.
#pragma once

#include <Halide.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "halide/lowered_kernel.h"
#include "rules/schedule_file.h"
#include "rules/targets.h"

namespace tilewright::gen {

struct Unit {
  /// May be empty, where an instruction set adds nothing to the one below it.
  std::function<std::vector<LoweredKernel>(const Machine&, const ScheduleFolder&)> kernels;
  /// C++ source. The machines come from the baseline up.
  std::function<std::string(const std::vector<Machine>&, const ScheduleFolder&)> table;
  /// Whether its kernels convert f16, though they never compute in it.
  bool converts_f16 = false;
};

/// The C++ that declares a kernel. It is hidden, so that a shared library neither exports it nor takes
/// another's.
inline std::string declare_kernel(const std::string& symbol) {
  return R"(extern "C" [[gnu::visibility("hidden")]] int )" + symbol + "(const void*);\n";
}

/// The main function of a generator program, which the build runs as:
///   PROGRAM kernels UNIT --target T --isa ISA    --schedules DIR... -o FILE.o
///   PROGRAM table   UNIT --target T --isa ISA... --schedules DIR... -o FILE.cpp
/// A schedule comes from the first folder that has it. --tuned FILE... names the tuned ones.
int generator_main(int argc, char** argv, const std::function<Unit(const std::string& name)>& find_unit);

}  // namespace tilewright::gen
