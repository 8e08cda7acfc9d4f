// The library's own threads.
#pragma once

#include "tilewright/context.h"

namespace tilewright::detail {

/// Calls task(closure, i) for each i below `count`, on this thread and on as many others as can be had. If
/// the pool is serving another call, or no thread can be started, this thread does it all.
void run_on_default_pool(int count, Task task, void* closure);

}  // namespace tilewright::detail
