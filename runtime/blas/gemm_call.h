// What the BLAS entry points share. Each type's pair is an object of its own, so a static link takes only the
// kernels that it calls.
#pragma once

#include "tilewright/packed_rhs.h"

#define TILEWRIGHT_BLAS_EXPORT extern "C" [[gnu::visibility("default")]]

namespace tilewright::blas {

/// The values of CBLAS's enumerations.
inline constexpr int kRowMajor = 101, kColumnMajor = 102;
inline constexpr int kNoTranspose = 111, kTranspose = 112, kConjugateTranspose = 113;
/// An extension of OpenBLAS's, which programs that we are preloaded into may use. Its letter is R.
inline constexpr int kConjugateNoTranspose = 114;

/// From Fortran's letter; 0 for one that is not valid.
constexpr int transpose_named(char letter) {
  switch (letter | ('a' - 'A')) {
    case 'n': return kNoTranspose;
    case 't': return kTranspose;
    case 'c': return kConjugateTranspose;
    case 'r': return kConjugateNoTranspose;
    default: return 0;
  }
}

/// The arguments of cblas_sgemm or cblas_dgemm, in their order.
struct GemmCall {
  int layout;
  int transpose_a;
  int transpose_b;
  int m;
  int n;
  int k;
  double alpha;
  const void* a;
  int lda;
  const void* b;
  int ldb;
  double beta;
  void* c;
  int ldc;
};

/// Multiplies, or reports the first bad argument and changes nothing. `type` is f32 or f64, as `table` is.
void gemm(const detail::MatmulTable& table, ElementType type, const GemmCall& call) noexcept;

}  // namespace tilewright::blas
