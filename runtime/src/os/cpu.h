// What the CPU says about itself, and the few instructions that the runtime needs outside its kernels.
#pragma once

#include "contract/cpu_family.h"
#include "contract/isa_table.h"

namespace tilewright::detail::os {

/// The words of other architectures are 0.
Features cpu_features();

/// The family of the core that this thread is on.
Cpu identify_cpu();

/// Tells the core that this thread is spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tilewright::detail::os
