// Where a call gets its threads and its scratch memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewright/status.h"

namespace tilewright {

/// The body of a parallel loop. `closure` points to the loop's own data, and `index` says which iteration to
/// run.
using Task = void (*)(void* closure, std::int64_t index);

/// A function that lends your own threads to the library. It must call `task(closure, i)` once for each i in
/// [0, count), and return when all have finished. The calls may run in any order, together or one by one,
/// because no task waits for another.
using ParallelFor = void (*)(void* pool, std::int64_t count, Task task, void* closure);

/// The threads and the scratch memory, or workspace, that a call may use. By default, these are the library's
/// own. If you supply a workspace, and also either supply a parallel_for or ask for one thread, the call
/// allocates nothing and starts no thread.
struct Context {
  /// The most threads that the call may use, and so the most tasks that it splits into. 0 means
  /// default_threads().
  int threads = 0;
  /// Runs the call's tasks. Null means the library's own pool of threads.
  ParallelFor parallel_for = nullptr;
  /// Passed to parallel_for as its first argument.
  void* pool = nullptr;
  /// Scratch memory, which may have any alignment. Only one call may use it at a time. If it is null, the
  /// library allocates what it needs.
  void* workspace = nullptr;
  /// The size of the workspace. matmul_workspace_bytes() says how much a matmul needs.
  std::size_t workspace_bytes = 0;
};

/// The number of threads that calls use by default. It is TILEWRIGHT_NUM_THREADS if that is a positive
/// number, and otherwise as many CPUs as the affinity mask and the cgroup's quota allow. It is worked out
/// only once.
int default_threads() noexcept;

/// Runs your own loop on the library's threads, so that two pools need not compete for the CPUs. It calls
/// `task(closure, i)` once for each i in [0, count), in any order, and waits for them all. A task may call
/// the library, preferably with a context of one thread. It must not throw.
Status parallel_for(std::int64_t count, Task task, void* closure, const Context& context = {}) noexcept;

/// The same for a lambda or another callable, which is called as `body(i)`.
template <class Body>
Status parallel_for(std::int64_t count, Body body, const Context& context = {}) noexcept {
  const Task task = [](void* closure, std::int64_t index) { (*static_cast<Body*>(closure))(index); };
  return parallel_for(count, task, &body, context);
}

/// The name of the best instruction set that the CPU, the operating system and TILEWRIGHT_ISA allow, such as
/// "avx2".
const char* instruction_set() noexcept;

}  // namespace tilewright
