// Small things that the runtime and the generators use everywhere.
#pragma once

#include <cstddef>
#include <cstdint>

/// Returns the Status of `call` from the enclosing function unless it is ok.
#define TILEWRIGHT_TRY(call)                                           \
  do {                                                                 \
    if (::tilewright::Status tried = (call); !tried.ok()) [[unlikely]] \
      return tried;                                                    \
  } while (false)

namespace tilewright::detail {

using std::int32_t;
using std::int64_t;

inline constexpr int kCacheLine = 64;

/// More threads than this are not used, whoever asks.
inline constexpr int kMaxThreads = 1024;

/// A size that the compiler does not know.
inline constexpr int64_t kDynamic = INT64_MIN;

/// For a >= 0 and b > 0; cannot overflow. Small calls ask this often, and seldom need the division.
constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a <= b ? (a != 0 ? 1 : 0) : b == 1 ? a : (a - 1) / b + 1;
}
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
constexpr int64_t magnitude(int64_t a) { return a < 0 ? -a : a; }

/// The first cache line boundary at or after `memory`.
inline std::byte* align_to_cache_line(void* memory) {
  return static_cast<std::byte*>(memory) + (-reinterpret_cast<std::uintptr_t>(memory) & (kCacheLine - 1));
}

}  // namespace tilewright::detail
