// Looking at the process that the library is a guest in, and doing to it what real programs do.
#pragma once

#if defined(_WIN32)
#include "os/windows.h"
#else
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <cfenv>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace tilewright::test {

/// False if `condition` has not held after a time that only a hang takes.
template <class Condition>
bool eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

#if defined(_WIN32)

/// Whether the process uses no CPU time for a while, during which the calling thread sleeps.
inline bool others_sleep() {
  const auto used = [] {
    FILETIME unused, kernel, user;
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    return kernel.dwLowDateTime + user.dwLowDateTime;
  };
  const DWORD before = used();
  Sleep(100);
  return used() == before;
}

#else

struct ThreadCounts {
  int all = 0;
  int running = 0;
};

/// The threads besides the calling one.
inline ThreadCounts other_threads() {
  ThreadCounts counts;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::string stat;  // "id (name) state ..."
    std::getline(std::ifstream(task.path() / "stat"), stat);
    ++counts.all;
    counts.running += static_cast<int>(stat.find(") R ") != std::string::npos);
  }
  return counts;
}

inline bool others_sleep() { return other_threads().running == 0; }

/// Whether `check` returns true in a forked child, which then exits as programs do, running its destructors.
template <class Check>
bool holds_in_child(const Check& check) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    std::exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

#endif

/// While it lives, this thread rounds upward, and flushes denormals to zero where the CPU can.
class OddFloatModes {
 public:
  OddFloatModes() {
    std::fegetenv(&before_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24);
#endif
  }
  OddFloatModes(const OddFloatModes&) = delete;
  OddFloatModes& operator=(const OddFloatModes&) = delete;
  ~OddFloatModes() {
    std::fesetenv(&before_);
#if defined(_WIN32)  // where MinGW's fesetenv leaves these alone
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() & ~0xe040U);
#endif
  }

 private:
  std::fenv_t before_ = {};
};

}  // namespace tilewright::test
