// libxsmm on small shapes, through the GEMM entry point that selects a kernel on each call, as ours does, or
// through a kernel that is selected once.
#include "matmul/problem.h"
#include "peers/peers.h"

namespace tilewright::bench {
namespace {

/// Beyond this, and for a transposed rhs, it hands the call to a BLAS.
constexpr double kMostOperations = 2.0 * 64 * 64 * 64;

template <class T>
void add_gemm(const Problem& problem, const std::string& routine, Case& to) {
  using Gemm = void(const char*, const char*, const int*, const int*, const int*, const T*, const T*,
                    const int*, const T*, const int*, const T*, T*, const int*);
  Gemm* gemm = find_function<Gemm>(kLibxsmm, ("libxsmm_" + routine).c_str());
  if (gemm == nullptr) return;
  // It is column-major, so it computes the transpose: out' = rhs' * lhs'.
  const char trans_a = 'N';
  const char trans_b = problem.lhs.transposed ? 'T' : 'N';
  const int m = problem.n;
  const int n = problem.m;
  const int k = problem.k;
  const int lda = problem.rhs.leading;
  const int ldb = problem.lhs.leading;
  const int ldc = problem.out.leading;
  const auto run = [=, a = problem.rhs.data<T>(), b = problem.lhs.data<T>(), c = problem.out.data<T>()] {
    const T alpha = 1;
    const T beta = 0;
    gemm(&trans_a, &trans_b, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc);
  };
  to.contenders.push_back({"libxsmm", Role::peer, routine, run});
}

}  // namespace

void add_dispatched_libxsmm(const Problem& problem, Case& to) {
  using Kernel = void(const float*, const float*, float*, ...);
  using Dispatch = Kernel*(int, int, int, const int*, const int*, const int*, const float*, const float*,
                           const int*, const int*);
  Dispatch* dispatch = find_function<Dispatch>(kLibxsmm, "libxsmm_smmdispatch");
  const float beta = 0;
  const int no_prefetch = 0;
  // It is column-major, so it computes the transpose: out' = rhs' * lhs'.
  Kernel* kernel = dispatch ? dispatch(problem.n, problem.m, problem.k, nullptr, nullptr, nullptr, nullptr,
                                       &beta, nullptr, &no_prefetch)
                            : nullptr;
  if (kernel == nullptr) return;
  to.contenders.push_back({"libxsmm", Role::peer, "dispatched once",
                           [=, a = problem.rhs.data<float>(), b = problem.lhs.data<float>(),
                            c = problem.out.data<float>()] { kernel(a, b, c); }});
}

void add_libxsmm(const Problem& problem, Case& to) {
  if (problem.variant.is_layer() || problem.rhs.transposed || problem.operations() > kMostOperations) return;
  if (problem.rhs.type == ElementType::f32) add_gemm<float>(problem, "sgemm", to);
  if (problem.rhs.type == ElementType::f64) add_gemm<double>(problem, "dgemm", to);
}

}  // namespace tilewright::bench
