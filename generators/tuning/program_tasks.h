// The jobs of tuning a program: the program itself, and its packs, unpacks and pads, which the library runs.
#pragma once

#include "files/npy.h"
#include "program/program.h"
#include "tuning/measure/workload.h"

namespace tilewright::tuning {

/// What a program is timed on.
struct ProgramInputs {
  /// One for each argument, or none: the probe then makes up the data.
  std::vector<gen::NpyArray> arrays;
  /// Without arrays, every dynamic extent.
  std::int64_t size;
};

/// `start` is the user's schedule, if any. All the arguments must outlive the tasks. Throws InputError and
/// ScheduleError.
std::vector<Task> program_tasks(gen::Program& program, const ProgramInputs& inputs,
                                const gen::Schedule& start, const gen::ScheduleFolder& schedules,
                                const Target& target);

}  // namespace tilewright::tuning
