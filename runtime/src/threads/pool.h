// The library's own threads.
#pragma once

#include "threads/parallel_job.h"

namespace tilewright::detail {

/// The most threads that any one thread wakes for a job. Three levels of them reach 85.
inline constexpr int kPoolFanOut = 4;

/// Runs `job` on this thread and on as many others as can be had. If there are none, this thread does it all.
void run_on_default_pool(const ParallelJob& job);

}  // namespace tilewright::detail
