// How many CPUs this process may use.
#pragma once

namespace tilewright::detail::os {

/// Linux only. The CPUs' worth of time, rounded up, that a process's cgroup and its ancestors allow; 0 if
/// there is no limit. `membership` is the path of the process's cgroup list and `mount` is where cgroups are
/// mounted.
int cgroup_cpu_limit(const char* membership, const char* mount);

/// The CPUs of the process. On Linux, those that affinity.h finds, or the cgroup's limit if that is less.
int allowed_cpus();

}  // namespace tilewright::detail::os
