// The peak that a report reads speeds against.
#pragma once

#include "tuning/measure/device.h"

namespace tilewright::tuning {

/// Gives each of the device's tasks the peak of its types, as far as the deadline allows.
///
/// That is the best speed of the general stock rule on one thread, on whole tiles with a packed rhs, all of
/// which stay in the cache. Unlike a loop of multiply-adds, this exists for every type and instruction set.
void measure_peaks(Device& device, double deadline);

}  // namespace tilewright::tuning
