// The library's own threads.
#pragma once

#include "threads/parallel_job.h"

namespace tilewright::detail {

/// Runs `job` on this thread and on as many others as can be had. If the pool is serving another call, or no
/// thread can be started, this thread does it all.
void run_on_default_pool(const ParallelJob& job);

}  // namespace tilewright::detail
