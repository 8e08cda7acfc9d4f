// The yardstick for work that is bound by memory: plain loops that do nothing but read.
#pragma once

#include <cstddef>

#include "harness/suite.h"

namespace tilewright::bench {

inline constexpr const char* kRead = "read";
inline constexpr std::size_t kReadUnit = 512;

/// Adds a contender for each of 1, 2, 4 and 8 streams, of which the best counts. `data` starts on a cache
/// line, and `bytes` is a multiple of kReadUnit.
void add_read_loops(const void* data, std::size_t bytes, Role role, Case& to);

}  // namespace tilewright::bench
