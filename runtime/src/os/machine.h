// What the operating system says about the machine.
#pragma once

#include <cstdint>

namespace tilewright::detail::os {

struct ShortText {
  char text[256] = {};
};

/// The CPU's model, for people to read. Empty if the system does not say.
ShortText cpu_name();

/// All of the machine's memory. 0 if the system does not say.
std::int64_t memory_bytes();

}  // namespace tilewright::detail::os
