#include "blas/gemm_call.h"

#include <cstdio>
#include <cstdlib>

#include "blas/shape_log.h"
#include "matmul/gemm.h"

// The handler of the program, or of its BLAS or LAPACK. Defining one here would replace theirs under
// LD_PRELOAD.
extern "C" [[gnu::weak]] void xerbla_(const char* routine, const int* position, std::size_t routine_length);

namespace tilewright::blas {
namespace {

struct BadArgument {
  /// Null if all are good.
  const char* name;
  /// As xerbla counts: in the column-major Fortran call that does the same, and 0 for the layout.
  int position;
};

/// Whether the elements of a row of op(X) are adjacent.
bool has_dense_rows(int layout, int transpose) {
  return (layout == kRowMajor) == (transpose == kNoTranspose || transpose == kConjugateNoTranspose);
}

BadArgument first_bad_argument(const GemmCall& call) {
  const auto is_transpose = [](int value) { return value >= kNoTranspose && value <= kConjugateNoTranspose; };
  // The reference BLAS wants at least 1 even for an empty matrix. OpenBLAS does not, so programs pass 0.
  const auto too_small = [&](int leading, int transpose, int rows, int columns) {
    return leading < (has_dense_rows(call.layout, transpose) ? columns : rows);
  };
  // A row-major call is the column-major one with A and B exchanged, and so M and N.
  const bool exchanged = call.layout == kRowMajor;
  if (!exchanged && call.layout != kColumnMajor) return {"the layout", 0};
  if (!is_transpose(call.transpose_a)) return {"TRANSA", 1};
  if (!is_transpose(call.transpose_b)) return {"TRANSB", 2};
  if (call.m < 0) return {"M", exchanged ? 4 : 3};
  if (call.n < 0) return {"N", exchanged ? 3 : 4};
  if (call.k < 0) return {"K", 5};
  if (too_small(call.lda, call.transpose_a, call.m, call.k)) return {"LDA", exchanged ? 10 : 8};
  if (too_small(call.ldb, call.transpose_b, call.k, call.n)) return {"LDB", exchanged ? 8 : 10};
  if (too_small(call.ldc, kNoTranspose, call.m, call.n)) return {"LDC", 13};
  return {};
}

[[gnu::cold]] void report(ElementType type, const BadArgument& bad) {
  const char* routine = type == ElementType::f32 ? "SGEMM " : "DGEMM ";
  if (xerbla_ != nullptr) return xerbla_(routine, &bad.position, 6);
  std::fprintf(stderr, "tilewright: %swas not run, because %s has an illegal value\n", routine, bad.name);
}

/// BLAS cannot refuse a call, so it passes over a TILEWRIGHT_ISA that leaves no kernel. If the build has none
/// for this CPU at all, going on would hand back garbage.
[[gnu::cold]] void lift_the_cap(const detail::MatmulTable& table, ElementType type) {
  std::fprintf(stderr, "tilewright: %s\n", detail::no_usable_isa("gemm").message());
  detail::set_usable_isas(detail::hardware_isas());
  if (table.find(type) == nullptr) std::abort();
}

[[gnu::constructor]] void on_load() { start_shape_log(); }

}  // namespace

void gemm(const detail::MatmulTable& table, ElementType type, const GemmCall& call) noexcept {
  if (const BadArgument bad = first_bad_argument(call); bad.name != nullptr) return report(type, bad);
  if (call.m == 0 || call.n == 0 || (call.beta == 1 && (call.alpha == 0 || call.k == 0))) return;
  if (table.find(type) == nullptr) lift_the_cap(table, type);

  // A column-major C is computed as its transpose, B'A', whose rows are dense.
  const bool flip = call.layout == kColumnMajor;
  const auto matrix = [&](const void* data, int transpose, int rows, int columns, int leading) {
    const bool dense_rows = has_dense_rows(call.layout, transpose) != flip;
    AnyView view;
    view.data = data;
    view.type = type;
    view.rank = 2;
    view.shape[1] = flip ? columns : rows;
    view.shape[2] = flip ? rows : columns;
    view.strides[1] = dense_rows ? leading : 1;
    view.strides[2] = dense_rows ? 1 : leading;
    return view;
  };
  const AnyView a = matrix(call.a, call.transpose_a, call.m, call.k, call.lda);
  const AnyView b = matrix(call.b, call.transpose_b, call.k, call.n, call.ldb);
  const AnyView c = matrix(call.c, kNoTranspose, call.m, call.n, call.ldc);
  detail::gemm(table, flip ? b : a, flip ? a : b, c, call.alpha, call.beta);
}

}  // namespace tilewright::blas
