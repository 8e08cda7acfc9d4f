// A thread's floating-point state: its rounding and flush-to-zero modes, and the exception flags that its
// arithmetic has raised.
#pragma once

#include <cfenv>
#include <cstdint>

#include "os/system.h"

namespace tilewright::detail::os {

#if defined(__x86_64__)

/// Kernels never use the x87 unit, whose state makes <cfenv> slow. So this is the one register of the others.
/// On Windows it has the x87 unit's modes too: MinGW's C library computes there, and a new thread has less
/// precision than the main one.
class FloatState {
 public:
  static FloatState of_this_thread() {
    FloatState state;
    state.csr_ = static_cast<std::uint16_t>(__builtin_ia32_stmxcsr());
#if TILEWRIGHT_WINDOWS_LAYER
    asm volatile("fnstcw %0" : "=m"(state.x87_modes_));
#endif
    return state;
  }
  static int raised_flags() { return static_cast<int>(__builtin_ia32_stmxcsr() & kFlags); }
  static void raise(int flags) { set_csr(__builtin_ia32_stmxcsr() | flags); }

  static int rounding() { return static_cast<int>(__builtin_ia32_stmxcsr() & kRounding); }
  static void set_rounding(int mode) { set_csr((__builtin_ia32_stmxcsr() & ~kRounding) | mode); }
  static constexpr int kToNearest = 0;

  /// Gives this thread these modes and flags.
  void apply() const {
    set_csr(csr_);
#if TILEWRIGHT_WINDOWS_LAYER
    asm volatile("fldcw %0" : : "m"(x87_modes_));
#endif
  }

 private:
  static constexpr unsigned kFlags = 0x3f;
  static constexpr unsigned kRounding = 0x6000;

  static void set_csr(unsigned csr) {
    if (csr != __builtin_ia32_stmxcsr()) __builtin_ia32_ldmxcsr(csr);
  }

  std::uint16_t csr_ = 0;
#if TILEWRIGHT_WINDOWS_LAYER
  std::uint16_t x87_modes_ = 0;
#endif
};

#else

class FloatState {
 public:
  static FloatState of_this_thread() {
    FloatState state;
    std::fegetenv(&state.environment_);
    return state;
  }
  static int raised_flags() { return std::fetestexcept(FE_ALL_EXCEPT); }
  static void raise(int flags) { std::feraiseexcept(flags); }

  static int rounding() { return std::fegetround(); }
  static void set_rounding(int mode) { std::fesetround(mode); }
  static constexpr int kToNearest = FE_TONEAREST;

  void apply() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_ = {};
};

#endif

/// While it lives, this thread rounds to nearest with ties to even, and so do the threads that work for it.
class RoundingToNearest {
 public:
  explicit RoundingToNearest(bool wanted = true)
      : before_(wanted ? FloatState::rounding() : FloatState::kToNearest) {
    if (before_ != FloatState::kToNearest) FloatState::set_rounding(FloatState::kToNearest);
  }
  RoundingToNearest(const RoundingToNearest&) = delete;
  RoundingToNearest& operator=(const RoundingToNearest&) = delete;
  ~RoundingToNearest() {
    if (before_ != FloatState::kToNearest) FloatState::set_rounding(before_);
  }

 private:
  int before_;
};

}  // namespace tilewright::detail::os
