// Where threads sleep on a system that cannot wait on a word of memory.
#pragma once

#include <atomic>
#include <cstdint>

#include "contract/basics.h"

namespace tilewright::detail::os {

/// A Room is a lock and a condition variable. Words may share one, so a wake is for all of its sleepers, and
/// each looks at its own word again.
template <class Room>
struct Bedrooms {
  /// The pool's words are two lines apart, so its first 64 threads each have a room of their own.
  Room& of(const std::atomic<int>& word) {
    return rooms[reinterpret_cast<std::uintptr_t>(&word) / (2 * kCacheLine) % kCount];
  }

  static constexpr int kCount = 64;
  Room rooms[kCount];
};

}  // namespace tilewright::detail::os
