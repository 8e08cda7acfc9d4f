// What `compile` and `explain` make of a program. This header does not include Halide's.
#pragma once

#include <string>
#include <vector>

#include "program/codegen/archive.h"
#include "program/lower/lower.h"
#include "program/program.h"

namespace tilewright::gen {

struct Library {
  std::string header;
  Archive archive;  // whose first member defines the program's entry point, and whose last has the constants
  ConstantPool constants;         // which the archive has views of, unless there is a weights file
  std::string weights_mark = {};  // if there is one, its tensor is these bytes and then the constants
};

// The symbols start with `name` and the function's name. `machines` come from the baseline up. With
// `has_weights_file`, the archive leaves the constants out. Throws InputError and ScheduleError.
Library compile_library(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
                        const std::string& name, bool has_weights_file = false);

enum class Listing : std::uint8_t { plan, stmt, llvm, assembly };

std::string explain_program(Program& program, const Schedule& schedule, const Machine& machine,
                            Listing listing, int threads);

}  // namespace tilewright::gen
