// Threads on Windows. WaitOnAddress would do for sleeping, but every app would have to link one more library.
#include "os/threads.h"

#if TILEWRIGHT_WINDOWS_LAYER

#include <bit>

#include "os/bedrooms.h"
#include "os/windows.h"

namespace tilewright::detail::os {
namespace {

struct Room {
  SRWLOCK lock = SRWLOCK_INIT;
  CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;
};

constinit Bedrooms<Room> bedrooms;

bool keep_this_module_loaded() {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<LPCWSTR>(&bedrooms), &module) != 0;
}

}  // namespace

bool Thread::start(void* (*body)(void*), void* argument, const ThreadSetup& setup) {
  if (!keep_this_module_loaded()) return false;
  // On x86-64, the two kinds of function differ only in the result, which nobody reads.
  const HANDLE thread = CreateThread(nullptr, setup.stack_bytes, std::bit_cast<LPTHREAD_START_ROUTINE>(body),
                                     argument, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  handle_ = std::bit_cast<std::uintptr_t>(thread);
  return thread != nullptr;
}

void Thread::join() const { WaitForSingleObject(std::bit_cast<HANDLE>(handle_), INFINITE); }

void sleep_while(std::atomic<int>& word, int old) {
  Room& room = bedrooms.of(word);
  AcquireSRWLockExclusive(&room.lock);
  while (word == old) SleepConditionVariableSRW(&room.changed, &room.lock, INFINITE, 0);
  ReleaseSRWLockExclusive(&room.lock);
}

// With the lock, this cannot come between a sleeper's look at the word and its wait.
void wake(std::atomic<int>& word) {
  Room& room = bedrooms.of(word);
  AcquireSRWLockExclusive(&room.lock);
  ReleaseSRWLockExclusive(&room.lock);
  WakeAllConditionVariable(&room.changed);
}

void yield() { SwitchToThread(); }

std::int64_t nanoseconds_now() {
  constexpr std::int64_t kSecond = 1'000'000'000;
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * kSecond + ticks.QuadPart % rate.QuadPart * kSecond / rate.QuadPart;
}

void after_fork(void (* /*reset*/)()) {}

}  // namespace tilewright::detail::os

#endif
