#include "os/threads.h"

#if TILEWRIGHT_HAS_THREADS

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace tilewright::detail::os {

bool Thread::start(void* (*body)(void*), void* argument) {
  constexpr std::size_t kStackBytes = std::size_t{1} << 20;
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_setstacksize(&attributes, kStackBytes);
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
  handle_ = std::bit_cast<std::uintptr_t>(thread);
  return started;
}

void Thread::join() const { pthread_join(std::bit_cast<pthread_t>(handle_), nullptr); }

// In a virtual machine an idle core can look busy to Linux, which then wakes a thread on the core of the
// thread that woke it, and leaves the two to share that core for milliseconds. So the thread's affinity is
// narrowed for the moment of waking.
void Thread::wake_elsewhere(std::atomic<int>& word) const {
  const auto thread = std::bit_cast<pthread_t>(handle_);
  cpu_set_t given = {};
  const bool can_move = pthread_getaffinity_np(thread, sizeof given, &given) == 0 && CPU_COUNT(&given) > 1;
  cpu_set_t others = given;
  CPU_CLR(sched_getcpu(), &others);
  const bool narrowed = can_move && pthread_setaffinity_np(thread, sizeof others, &others) == 0;
  wake(word);
  if (narrowed) pthread_setaffinity_np(thread, sizeof given, &given);
}

void sleep_while(std::atomic<int>& word, int old) {
  while (word == old) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, old, nullptr);
}

void wake(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

void yield() { sched_yield(); }

std::int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * std::int64_t{1'000'000'000} + now.tv_nsec;
}

void after_fork(void (*reset)()) { pthread_atfork(nullptr, nullptr, reset); }

}  // namespace tilewright::detail::os

#endif
