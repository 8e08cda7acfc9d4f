// What the CPU says about itself, and the few instructions that the runtime needs outside its kernels.
#pragma once

#include <cfenv>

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

/// A thread's rounding and flush-to-zero modes.
class FloatModes {
 public:
#if defined(__x86_64__)
  // Kernels never use the x87 unit, whose state makes fegetenv slow.
  void capture() { csr_ = __builtin_ia32_stmxcsr(); }
  void apply() const {
    constexpr unsigned kStickyFlags = 0x3f;
    if (((csr_ ^ __builtin_ia32_stmxcsr()) & ~kStickyFlags) != 0) __builtin_ia32_ldmxcsr(csr_);
  }

 private:
  unsigned csr_ = 0;
#else
  void capture() { std::fegetenv(&environment_); }
  void apply() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_ = {};
#endif
};

}  // namespace tilewright::detail::os
