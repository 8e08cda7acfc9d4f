// A thread's floating-point state: its rounding and flush-to-zero modes, and the exception flags that its
// arithmetic has raised.
#pragma once

#include <cfenv>

namespace tilewright::detail::os {

#if defined(__x86_64__)

/// Kernels never use the x87 unit, whose state makes <cfenv> slow. So this is the one register of the others.
class FloatState {
 public:
  static FloatState of_this_thread() { return FloatState(__builtin_ia32_stmxcsr()); }
  static int raised_flags() { return static_cast<int>(__builtin_ia32_stmxcsr() & kFlags); }
  static void raise(int flags) { FloatState(__builtin_ia32_stmxcsr() | flags).apply(); }

  static int rounding() { return static_cast<int>(__builtin_ia32_stmxcsr() & kRounding); }
  static void set_rounding(int mode) { FloatState((__builtin_ia32_stmxcsr() & ~kRounding) | mode).apply(); }
  static constexpr int kToNearest = 0;

  FloatState() = default;
  /// Gives this thread these modes and flags.
  void apply() const {
    if (csr_ != __builtin_ia32_stmxcsr()) __builtin_ia32_ldmxcsr(csr_);
  }

 private:
  static constexpr unsigned kFlags = 0x3f;
  static constexpr unsigned kRounding = 0x6000;
  explicit FloatState(unsigned csr) : csr_(csr) {}
  unsigned csr_ = 0;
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
