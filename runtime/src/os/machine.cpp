#include "os/machine.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace tilewright::detail::os {
namespace {

/// Of the first line of a file that starts with `key`: what follows the colon.
ShortText find_line(const char* path, const char* key) {
  ShortText found;
  std::FILE* file = std::fopen(path, "r");
  if (file == nullptr) return found;
  for (ShortText line; std::fgets(line.text, sizeof line.text, file) != nullptr;) {
    if (std::strncmp(line.text, key, std::strlen(key)) != 0) continue;
    const char* colon = std::strchr(line.text, ':');
    if (colon == nullptr) continue;
    const char* value = colon + 1;
    value += std::strspn(value, " ");
    std::memcpy(found.text, value, std::strcspn(value, "\n"));
    break;
  }
  std::fclose(file);
  return found;
}

std::int64_t number_in(const ShortText& line) { return std::strtoll(line.text, nullptr, 10); }

}  // namespace

ShortText cpu_name() {
  for (const char* key : {"model name", "CPU part", "uarch"}) {  // on x86, Arm and RISC-V
    if (const ShortText name = find_line("/proc/cpuinfo", key); name.text[0] != '\0') return name;
  }
  return {};
}

std::int64_t memory_bytes() { return number_in(find_line("/proc/meminfo", "MemTotal")) * 1024; }

}  // namespace tilewright::detail::os
