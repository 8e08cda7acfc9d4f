#include "os/machine.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace tilewright::detail::os {
namespace {

/// Of the first line of a file that starts with `key`: what follows the colon, or all of it if it has none.
ShortText find_line(const char* path, const char* key = "") {
  ShortText found;
  std::FILE* file = std::fopen(path, "r");
  if (file == nullptr) return found;
  for (ShortText line; std::fgets(line.text, sizeof line.text, file) != nullptr;) {
    if (std::strncmp(line.text, key, std::strlen(key)) != 0) continue;
    const char* colon = std::strchr(line.text, ':');
    const char* value = colon != nullptr ? colon + 1 : line.text;
    value += std::strspn(value, " ");
    std::memcpy(found.text, value, std::strcspn(value, "\n"));
    break;
  }
  std::fclose(file);
  return found;
}

std::int64_t number_in(const ShortText& line) { return std::strtoll(line.text, nullptr, 10); }

ShortText cache_fact(int index, const char* name) {
  ShortText path;
  std::snprintf(path.text, sizeof path.text, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
  return find_line(path.text);
}

}  // namespace

ShortText cpu_name() {
  for (const char* key : {"model name", "CPU part", "uarch"}) {  // on x86, Arm and RISC-V
    if (const ShortText name = find_line("/proc/cpuinfo", key); name.text[0] != '\0') return name;
  }
  return {};
}

std::int64_t cache_bytes(int level) {
  for (int index = 0; index < 4; ++index) {
    if (number_in(cache_fact(index, "level")) == level &&
        std::strcmp(cache_fact(index, "type").text, "Instruction") != 0)
      return number_in(cache_fact(index, "size")) * 1024;
  }
  return 0;
}

std::int64_t memory_bytes() { return number_in(find_line("/proc/meminfo", "MemTotal")) * 1024; }

}  // namespace tilewright::detail::os
