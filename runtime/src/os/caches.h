// What the CPU or the operating system says about a core's caches.
#pragma once

#include "contract/caches.h"

namespace tilewright::detail::os {

/// Of the core that this thread is on. An L2 that several cores share is divided among them. A size that
/// nobody tells is 0.
Caches reported_caches();

}  // namespace tilewright::detail::os
