#if defined(__linux__)

#include "os/affinity.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <iterator>

// These are null unless the app has an OpenMP runtime.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int omp_get_num_places();
[[gnu::weak, gnu::visibility("default")]] int omp_get_place_num_procs(int place);
[[gnu::weak, gnu::visibility("default")]] void omp_get_place_proc_ids(int place, int* cpus);
}

namespace tilewright::detail::os {
namespace {

/// Reads the folder with a system call, because opendir allocates.
void add_all_threads(CpuSet& cpus) {
  const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent64) char entries[2048];
  for (long bytes = 0; (bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      cpus.add(CpuSet::of_thread(static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10))));
      at += entry->d_reclen;
    }
  }
  close(folder);
}

/// Under OMP_PROC_BIND, OpenMP binds the first thread to one of its places before any code of ours runs. Then
/// only its list of places tells what the process was given. A thread that is not on exactly one place was
/// bound by someone else, so the list says nothing about it.
CpuSet with_openmp_places(const CpuSet& own) {
  if (omp_get_num_places == nullptr || omp_get_place_num_procs == nullptr ||
      omp_get_place_proc_ids == nullptr)
    return own;
  CpuSet all;
  bool is_on_a_place = false;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    int cpus[1024];
    const int count = omp_get_place_num_procs(place);
    if (count > std::ssize(cpus)) return own;
    omp_get_place_proc_ids(place, cpus);
    CpuSet of_place;
    for (int i = 0; i < count; ++i) of_place.add(cpus[i]);
    is_on_a_place |= of_place == own;
    all.add(of_place);
  }
  return is_on_a_place ? all : own;
}

}  // namespace

CpuSet CpuSet::of_thread(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof cpus, cpus.data());
  return cpus;
}

CpuSet CpuSet::of_process() {
  const CpuSet own = of_thread();
  if (has_system_call_filter()) {
    // If OpenMP has bound this thread under a container's filter, that filter allows it. An app that adds one
    // of its own later on gives up new privileges to do so.
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 ? with_openmp_places(own) : own;
  }
  CpuSet all = with_openmp_places(own);
  add_all_threads(all);
  return all;
}

bool has_system_call_filter() { return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0; }

}  // namespace tilewright::detail::os

#endif
