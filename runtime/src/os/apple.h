// What macOS says about the CPU. This is all that the runtime asks of it beyond POSIX.
#pragma once

#include <sys/sysctl.h>

#include <cstdint>

namespace tilewright::detail::os {

/// 0 for a name that this version of macOS lacks.
inline std::uint32_t sysctl_number(const char* name) {
  std::uint64_t number = 0;  // some have 32 bits, and fill the low half
  size_t bytes = sizeof number;
  return sysctlbyname(name, &number, &bytes, nullptr, 0) == 0 ? static_cast<std::uint32_t>(number) : 0;
}

}  // namespace tilewright::detail::os
