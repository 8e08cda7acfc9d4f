/* Times a compiled matmul for against_iree.py: timed_app LHS.raw RHS.raw OUT.raw SECONDS
 * The build defines M, N, K and CALL(lhs, rhs, out). It prints the seconds for one call. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef CALL
#define CALL(lhs, rhs, out) 0
enum { M = 1, N = 1, K = 1 };
#endif

static float* allocate(size_t count) { return aligned_alloc(64, (count + 15) / 16 * 64); }

static float* read_matrix(const char* path, size_t count) {
  float* matrix = allocate(count);
  FILE* file = fopen(path, "rb");
  if (matrix == NULL || file == NULL || fread(matrix, sizeof(float), count, file) != count) exit(1);
  fclose(file);
  return matrix;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const float* lhs = read_matrix(argv[1], (size_t)M * K);
  const float* rhs = read_matrix(argv[2], (size_t)K * N);
  float* out = allocate((size_t)M * N);
  const double least = strtod(argv[4], NULL);
  double each = 0;
  /* The first round warms up. */
  for (int round = 0; round < 2; ++round) {
    const double start = now();
    long calls = 0;
    do {
      if (CALL(lhs, rhs, out) != 0) return 1;
      ++calls;
    } while (now() - start < least);
    each = (now() - start) / (double)calls;
  }
  printf("%g\n", each);
  FILE* file = fopen(argv[3], "wb");
  return file == NULL || fwrite(out, sizeof(float), (size_t)M * N, file) != (size_t)M * N ||
         fclose(file) != 0;
}
