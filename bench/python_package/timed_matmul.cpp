// Matmul as a C++ app calls it, with the static library. run.py loads this, and gives it Python's own arrays.
#include <chrono>

#include "tilewright/matmul.h"

namespace tw = tilewright;

/// Returns the seconds that all of the calls take, or -1 if one is refused.
extern "C" double timed_matmul(const float* lhs, const float* rhs, float* out, int m, int n, int k,
                               int threads, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) {
    const tw::Status status = tw::matmul(tw::view(lhs, {m, k}), tw::view(rhs, {k, n}), tw::view(out, {m, n}),
                                         {.context = {.threads = threads}});
    if (!status.ok()) return -1;
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
