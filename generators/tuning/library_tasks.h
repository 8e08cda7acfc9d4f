// The jobs of tuning the stock library: one for each matmul shape or family of them, and one for each size of
// move.
#pragma once

#include "tuning/measure/workload.h"
#include "tuning/shapes.h"

namespace tilewright::tuning {

/// `schedules` are those that the library would be built with. Throws InputError for a shape that the target
/// has not the memory for, and ScheduleError.
std::vector<Task> library_tasks(const Shapes& shapes, const gen::ScheduleFolder& schedules,
                                const Target& target);

/// The families of `tune --machine`, for each of the types. It throws the same.
std::vector<Task> machine_tasks(std::span<const gen::MatmulTypes> all_types,
                                const gen::ScheduleFolder& schedules, const Target& target);

}  // namespace tilewright::tuning
