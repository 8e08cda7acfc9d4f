// What the operating system says about the machine.
#pragma once

#include <cstdint>

namespace tilewright::detail::os {

struct ShortText {
  char text[256] = {};
};

/// The CPU's model, for people to read. Empty if the system does not say.
ShortText cpu_name();

/// The first CPU's data cache at level 1, 2 or 3. 0 if the system does not say.
std::int64_t cache_bytes(int level);

/// All of the machine's memory. 0 if the system does not say.
std::int64_t memory_bytes();

}  // namespace tilewright::detail::os
