// All that the probe does with a clock.
#pragma once

#include <array>

#include "case.h"

namespace tilewright::probe {

/// The seconds of one call in each seat.
using Pair = std::array<double, kSeats>;

/// Adds a pair for each of the case's shapes.
Status time_shapes(Case& open, int first, std::vector<Pair>& pairs);

/// Keeps each of the context's threads busy for a moment, and returns the least part of it for which one
/// really ran. That is about 1 on a quiet machine, and about a half where a thread has to share its CPU.
double least_cpu_share(const Context& context);

}  // namespace tilewright::probe
