// Facts about the CPU that the figures are read against.
#pragma once

#include <string>

#include "harness/suite.h"

namespace tilewright::bench {

/// With its family and model, since virtual machines often hide the rest.
std::string cpu_name();

/// Whether the kernel lists this feature, such as "amx_tile", in /proc/cpuinfo.
bool cpu_has(const std::string& feature);

/// The largest cache that one core can use; 0 if the kernel does not say. On AMD, sysconf may give the sum of
/// all the caches in the socket.
std::int64_t largest_cache_bytes();

/// Operations in a nanosecond, of independent multiply-adds in registers, as wide as our instruction set
/// allows, on that many threads at once. 0 where there is no loop for the instruction set.
double measure_peak(Peak instruction, int threads);

}  // namespace tilewright::bench
