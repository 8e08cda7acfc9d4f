// The yardstick for work that is bound by memory: plain loops that do nothing but read.
#pragma once

#include <cstddef>

#include "harness/suite.h"

namespace tilewright::bench {

inline constexpr const char* kRead = "read";

/// Adds a peer for each of 1, 2, 4 and 8 streams, so the best of them sets the ratio. `data` starts on a
/// cache line, and `bytes` is a multiple of 512.
void add_read_loops(const void* data, std::size_t bytes, Case& to);

}  // namespace tilewright::bench
