// Files are read into the stack, because a call that was given a workspace must not allocate.
#include "os/cpu_limit.h"

#include "os/system.h"

#if TILEWRIGHT_LINUX_LAYER

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "contract/basics.h"
#include "os/affinity.h"
#include "os/small_file.h"

namespace tilewright::detail::os {
namespace {

/// The number at `position` in one of a cgroup's files; 0 or less for "max", -1 and a missing file.
int64_t read_number(const char* mount, const char* controller, const char* group, const char* file,
                    int position) {
  char path[1024];
  char text[64];
  std::snprintf(path, sizeof path, "%s%s%s/%s", mount, controller, group, file);
  read_small_file(path, text);
  char* next = text;
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) number = std::strtoll(next, &next, 10);
  return number;
}

/// The limit of one group alone. Version 2 has one tree, and version 1 has one for each controller.
int64_t limit_of(const char* mount, const char* group, bool version_2) {
  const int64_t quota = version_2 ? read_number(mount, "", group, "cpu.max", 0)
                                  : read_number(mount, "/cpu", group, "cpu.cfs_quota_us", 0);
  const int64_t period = version_2 ? read_number(mount, "", group, "cpu.max", 1)
                                   : read_number(mount, "/cpu", group, "cpu.cfs_period_us", 0);
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

bool lists_cpu(char* controllers) {
  while (const char* name = strsep(&controllers, ",")) {
    if (std::strcmp(name, "cpu") == 0) return true;
  }
  return false;
}

}  // namespace

int allowed_cpus() {
  const int cpus = std::max(CpuSet::of_process().count(), 1);
  const int quota = cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota > 0 ? std::min(cpus, quota) : cpus;
}

int cgroup_cpu_limit(const char* membership, const char* mount) {
  char text[4096];
  read_small_file(membership, text);
  int64_t least = 0;
  char* rest = text;
  while (char* group = strsep(&rest, "\n")) {  // each line is id:controllers:group
    strsep(&group, ":");
    char* controllers = strsep(&group, ":");
    if (group == nullptr) continue;
    const bool version_2 = *controllers == '\0';
    if (!version_2 && !lists_cpu(controllers)) continue;
    for (char* end = group + std::strlen(group); end != nullptr; end = std::strrchr(group, '/')) {
      *end = '\0';
      const int64_t limit = limit_of(mount, group, version_2);
      if (limit > 0 && (least == 0 || limit < least)) least = limit;
    }
  }
  return static_cast<int>(std::min<int64_t>(least, kMaxThreads));
}

}  // namespace tilewright::detail::os

#elif TILEWRIGHT_WINDOWS_LAYER

#include <bit>

#include "os/windows.h"

/// The mask is of one processor group, which has at most 64 CPUs. It is empty for a process in several.
int tilewright::detail::os::allowed_cpus() {
  DWORD_PTR ours = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &ours, &all);
  return ours != 0 ? std::popcount(ours) : static_cast<int>(GetActiveProcessorCount(0));
}

#elif TILEWRIGHT_POSIX_LAYER

#include <unistd.h>

#include <algorithm>

int tilewright::detail::os::allowed_cpus() {
  return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

#else

int tilewright::detail::os::allowed_cpus() { return 1; }

#endif
