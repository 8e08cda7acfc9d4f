// A minimal app, built with and without its call: the difference in size is what f32 matmul adds.
#include <cstdio>

#include "tilewright/matmul.h"

int main(int argc, char**) {
  float matrices[3][4] = {{1, 2, 3, 4}, {5, 6, 7, static_cast<float>(argc)}};
#if TILEWRIGHT_BENCH_CALLS_MATMUL
  namespace tw = tilewright;
  const tw::Status status =
      tw::matmul(tw::view(matrices[0], {2, 2}), tw::view(matrices[1], {2, 2}), tw::view(matrices[2], {2, 2}));
  if (!status.ok()) return 1;
#endif
  std::printf("%g\n", matrices[argc % 3][3]);
}
