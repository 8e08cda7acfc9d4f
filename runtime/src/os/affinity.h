// Which CPUs the library's threads run on. Linux only.
//
// Linux keeps an affinity mask for each thread, and a new thread copies its creator's. But the thread that
// happens to call first may be bound to one CPU for reasons of its own. So the library's threads get the CPUs
// of the process, which are those of all its threads together. `taskset` narrows all of them, and so ours.
#pragma once

#include <sched.h>

namespace tilewright::detail::os {

class CpuSet {
 public:
  /// Empty if there is no such thread. 0 is the calling one.
  static CpuSet of_thread(pid_t thread = 0);

  /// Those that a thread which the calling one starts should have. They are more than its own only if it may
  /// safely set an affinity.
  static CpuSet of_process();

  int count() const { return CPU_COUNT_S(sizeof sets_, sets_); }
  /// -1 if it is empty.
  int first() const;
  void add(int cpu) { CPU_SET_S(cpu, sizeof sets_, sets_); }
  void add(const CpuSet& other) { CPU_OR_S(sizeof sets_, sets_, sets_, other.sets_); }
  void remove(int cpu) { CPU_CLR_S(cpu, sizeof sets_, sets_); }
  bool operator==(const CpuSet& other) const { return CPU_EQUAL_S(sizeof sets_, sets_, other.sets_); }

  cpu_set_t* data() { return sets_; }
  const cpu_set_t* data() const { return sets_; }

 private:
  cpu_set_t sets_[8] = {};  // for kernels built for up to 8192 CPUs
};

/// Whether a seccomp filter applies to this thread. One may kill the process for setting an affinity, as
/// systemd's ~@resources does, and there is no safe way to ask what it allows. It can be added at any time.
bool has_system_call_filter();

}  // namespace tilewright::detail::os
