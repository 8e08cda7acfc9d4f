// On Linux, a thread waits on a futex, and gets a stack and CPUs that suit the process.
#include "os/threads.h"

#if TILEWRIGHT_LINUX_LAYER

#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <span>

namespace tilewright::detail::os {
namespace {

/// glibc takes a thread's copy of these out of the stack that it was asked for.
std::size_t thread_local_bytes() {
  const auto add = [](dl_phdr_info* module, std::size_t, void* sum) {
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type == PT_TLS) *static_cast<std::size_t*>(sum) += segment.p_memsz + 2 * segment.p_align;
    }
    return 0;
  };
  std::size_t bytes = 0;
  dl_iterate_phdr(add, &bytes);
  // It also keeps room for libraries that are loaded later, as much as the user asks.
  constexpr char kReserve[] = "optional_static_tls=";
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  const char* reserve = tunables != nullptr ? std::strstr(tunables, kReserve) : nullptr;
  return bytes + (reserve != nullptr ? std::strtol(reserve + sizeof kReserve - 1, nullptr, 0) : 0);
}

/// Found as the library is loaded, because in a forked child the list of modules may be locked for good. It
/// is still 0 for a call from an earlier constructor.
constinit std::size_t stack_bytes_at_load = 0;

[[gnu::constructor]] void measure_stack() {
  stack_bytes_at_load = ThreadSetup::kStackBytes + thread_local_bytes();
}

}  // namespace

ThreadSetup::ThreadSetup()
    : stack_bytes(stack_bytes_at_load != 0 ? stack_bytes_at_load : kStackBytes + thread_local_bytes()),
      cpus(CpuSet::of_process()),
      inherits_cpus(cpus == CpuSet::of_thread()) {}

// In a virtual machine an idle core can look busy to Linux, which then wakes a thread on the core of the
// thread that woke it, and leaves the two to share that core for milliseconds. So the thread's affinity is
// narrowed for the moment of waking.
void Thread::wake_elsewhere(std::atomic<int>& word) const {
  const auto thread = std::bit_cast<pthread_t>(handle_);
  CpuSet given;
  if (has_system_call_filter() || pthread_getaffinity_np(thread, sizeof given, given.data()) != 0)
    return wake(word);
  // The process may have gained CPUs since the thread started.
  given.add(CpuSet::of_thread());
  CpuSet others = given;
  others.remove(sched_getcpu());
  const bool narrowed =
      given.count() > 1 && pthread_setaffinity_np(thread, sizeof others, others.data()) == 0;
  wake(word);
  if (narrowed) pthread_setaffinity_np(thread, sizeof given, given.data());
}

void sleep_while(std::atomic<int>& word, int old) {
  while (word == old) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, old, nullptr);
}

void wake(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

int this_cpu() { return sched_getcpu(); }

}  // namespace tilewright::detail::os

#endif
