// Where a call gets its threads and its scratch memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewright/status.h"

namespace tilewright {

using Task = void (*)(void* closure, std::int64_t index);

/// Calls task(closure, i) once for each i in [0, count), and returns when all have finished. The calls may
/// run in any order, at once or one after another: no task waits for another.
using ParallelFor = void (*)(void* pool, std::int64_t count, Task task, void* closure);

/// The default uses the library's own pool and memory. With a workspace, and either a parallel_for or one
/// thread, a call allocates nothing and starts no thread.
struct Context {
  /// The most tasks that a call splits into. 0 means default_threads().
  int threads = 0;
  ParallelFor parallel_for = nullptr;
  /// Passed to parallel_for.
  void* pool = nullptr;
  /// Scratch memory of any alignment, for one call at a time.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// TILEWRIGHT_NUM_THREADS if it is a positive number; otherwise the CPUs that the affinity mask and the
/// cgroup's quota allow. Read once.
int default_threads() noexcept;

/// Runs an app's own work on the threads that the library uses, so that two pools do not compete for the
/// CPUs. Calls task(closure, i) once for each i in [0, count), in any order. A task may call the library,
/// best with a context of one thread, and must not throw.
Status parallel_for(std::int64_t count, Task task, void* closure, const Context& context = {}) noexcept;

/// The same for a callable of the index.
template <class Body>
Status parallel_for(std::int64_t count, Body body, const Context& context = {}) noexcept {
  const Task task = [](void* closure, std::int64_t index) { (*static_cast<Body*>(closure))(index); };
  return parallel_for(count, task, &body, context);
}

/// The best instruction set that the CPU, the OS and TILEWRIGHT_ISA allow, such as "avx2".
const char* instruction_set() noexcept;

}  // namespace tilewright
