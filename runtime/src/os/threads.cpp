#include "os/threads.h"

#if TILEWRIGHT_HAS_THREADS

#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <span>

namespace tilewright::detail::os {

namespace {

constexpr std::size_t kStackBytes = std::size_t{1} << 20;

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

[[gnu::constructor]] void measure_stack() { stack_bytes_at_load = kStackBytes + thread_local_bytes(); }

}  // namespace

ThreadSetup::ThreadSetup()
    : stack_bytes(stack_bytes_at_load != 0 ? stack_bytes_at_load : kStackBytes + thread_local_bytes()),
      cpus(CpuSet::of_process()),
      inherits_cpus(cpus == CpuSet::of_thread()) {}

bool Thread::start(void* (*body)(void*), void* argument, const ThreadSetup& setup) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_setstacksize(&attributes, setup.stack_bytes);
  // Threads inherit the mask, which keeps the app's signal handlers off them. Faults must still be delivered.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread = {};
  const bool started = pthread_create(&thread, &attributes, body, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (started && !setup.inherits_cpus) pthread_setaffinity_np(thread, sizeof setup.cpus, setup.cpus.data());
  handle_ = std::bit_cast<std::uintptr_t>(thread);
  return started;
}

void Thread::join() const { pthread_join(std::bit_cast<pthread_t>(handle_), nullptr); }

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

void yield() { sched_yield(); }

std::int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * std::int64_t{1'000'000'000} + now.tv_nsec;
}

void after_fork(void (*reset)()) { pthread_atfork(nullptr, nullptr, reset); }

}  // namespace tilewright::detail::os

#endif
