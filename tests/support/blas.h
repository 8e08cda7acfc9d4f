// BLAS as its users declare it.
#pragma once

#include <cstddef>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEWRIGHT_DECLARE_GEMM(letter, T)                                                                \
  extern "C" void cblas_##letter##gemm(int layout, int transpose_a, int transpose_b, int m, int n, int k, \
                                       T alpha, const T* a, int lda, const T* b, int ldb, T beta, T* c,   \
                                       int ldc);                                                          \
  extern "C" void letter##gemm_(const char* transpose_a, const char* transpose_b, const int* m,           \
                                const int* n, const int* k, const T* alpha, const T* a, const int* lda,   \
                                const T* b, const int* ldb, const T* beta, T* c, const int* ldc)
// NOLINTEND(bugprone-macro-parentheses)
TILEWRIGHT_DECLARE_GEMM(s, float);
TILEWRIGHT_DECLARE_GEMM(d, double);

namespace tilewright::test {

inline constexpr int kRowMajor = 101, kColumnMajor = 102, kNoTrans = 111, kTrans = 112, kConjTrans = 113;

}  // namespace tilewright::test
