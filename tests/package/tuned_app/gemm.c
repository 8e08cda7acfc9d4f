/* Calls BLAS twice with each of two shapes, and checks the results. */
void cblas_sgemm(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                 const float* a, int lda, const float* b, int ldb, float beta, float* c, int ldc);

enum { kRowMajor = 101, kNoTranspose = 111, kSide = 40 };

int main(void) {
  static float ones[kSide * kSide], sums[kSide * kSide];
  for (int i = 0; i < kSide * kSide; ++i) ones[i] = 1;
  for (int call = 0; call < 4; ++call) {
    const int m = call % 2 == 0 ? 13 : kSide;
    cblas_sgemm(kRowMajor, kNoTranspose, kNoTranspose, m, kSide, kSide, (float)call + 1, ones, kSide, ones,
                kSide, 0, sums, kSide);
    if (sums[m * kSide - 1] != (float)(kSide * (call + 1))) return 1;
  }
  return 0;
}
