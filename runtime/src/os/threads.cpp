// What the layers for Linux and for plain POSIX share.
#include "os/threads.h"

#if TILEWRIGHT_LINUX_LAYER || TILEWRIGHT_POSIX_LAYER

#include <pthread.h>
#include <sched.h>

#include <bit>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace tilewright::detail::os {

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
#if TILEWRIGHT_LINUX_LAYER
  if (started && !setup.inherits_cpus) pthread_setaffinity_np(thread, sizeof setup.cpus, setup.cpus.data());
#endif
  handle_ = std::bit_cast<std::uintptr_t>(thread);
  return started;
}

void Thread::join() const { pthread_join(std::bit_cast<pthread_t>(handle_), nullptr); }

void yield() { sched_yield(); }

std::int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * std::int64_t{1'000'000'000} + now.tv_nsec;
}

void after_fork(void (*reset)()) { pthread_atfork(nullptr, nullptr, reset); }

}  // namespace tilewright::detail::os

#endif
