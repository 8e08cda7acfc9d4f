#include "os/system.h"

#if TILEWRIGHT_LINUX_LAYER

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <iterator>

#include "os/affinity.h"
#include "os/small_file.h"

// These are null unless the app has an OpenMP runtime.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int omp_get_num_places();
[[gnu::weak, gnu::visibility("default")]] int omp_get_place_num_procs(int place);
[[gnu::weak, gnu::visibility("default")]] void omp_get_place_proc_ids(int place, int* cpus);
[[gnu::weak, gnu::visibility("default")]] void __kmpc_fork_call();  // NOLINT(bugprone-reserved-identifier)
}

namespace tilewright::detail::os {
namespace {

/// Reads the folder with a system call, because opendir allocates. With 64 bits, dirent is what it gives.
void add_all_threads(CpuSet& cpus) {
  const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent) char entries[2048];
  for (long bytes = 0; (bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent*>(entries + at);
      cpus.add(CpuSet::of_thread(static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10))));
      at += entry->d_reclen;
    }
  }
  close(folder);
}

bool openmp_is_told_to_bind() {
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}) {
    if (const char* value = std::getenv(name)) return *value != 'f' && *value != 'F';  // not "false"
  }
  return false;
}

/// How many seccomp filters this thread has; -1 if Linux does not say.
int count_filters() {
  constexpr char kKey[] = "Seccomp_filters:";
  char status[4096];
  read_small_file("/proc/thread-self/status", status);
  const char* line = std::strstr(status, kKey);
  return line != nullptr ? static_cast<int>(std::strtol(line + sizeof kKey - 1, nullptr, 10)) : -1;
}

constinit CpuSet cpus_at_load;
constinit int filters_at_load = -1;

[[gnu::constructor]] void look_at_the_process() {
  cpus_at_load = CpuSet::of_thread();
  if (openmp_is_told_to_bind()) filters_at_load = count_filters();
}

/// GNU's OpenMP binds the main thread before any code of ours runs. Then only its list of places tells what
/// the process was given. Nothing, unless that thread is still on the first place.
CpuSet gnu_openmp_places(const CpuSet& main) {
  CpuSet all;
  // LLVM's and Intel's runtimes bind when they are first asked anything, so they are left alone.
  if (omp_get_place_proc_ids == nullptr || __kmpc_fork_call != nullptr) return all;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    int cpus[1024];
    const int count = omp_get_place_num_procs(place);
    if (count > std::ssize(cpus)) break;
    omp_get_place_proc_ids(place, cpus);
    for (int i = 0; i < count; ++i) all.add(cpus[i]);
    if (place == 0 && all != main) return {};
  }
  return all;
}

/// The CPUs of the process before OpenMP bound its main thread to the first of them; nothing if it has not.
CpuSet before_openmp() {
  if (!openmp_is_told_to_bind()) return {};
  const CpuSet main = CpuSet::of_thread(getpid());
  const bool was_bound_since_load = main != cpus_at_load && main.first() == cpus_at_load.first();
  return was_bound_since_load ? cpus_at_load : gnu_openmp_places(main);
}

}  // namespace

CpuSet CpuSet::of_thread(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof cpus, cpus.data());
  return cpus;
}

CpuSet CpuSet::of_process() {
  CpuSet all = of_thread();
  if (!has_system_call_filter()) {
    all.add(before_openmp());
    add_all_threads(all);
  } else if (filters_at_load > 0 && filters_at_load == count_filters()) {
    // If OpenMP has bound a thread under these very filters, they allow it.
    all.add(before_openmp());
  }
  return all;
}

int CpuSet::first() const {
  for (int cpu = 0; cpu < static_cast<int>(8 * sizeof sets_); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets_, sets_)) return cpu;
  }
  return -1;
}

bool has_system_call_filter() { return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0; }

}  // namespace tilewright::detail::os

#endif
