// OpenBLAS, BLIS and MKL, through CBLAS. Each enters with every routine that a careful user would try for the
// problem: GEMM, GEMV where an operand is a vector, and MKL's packed GEMM where the rhs may be prepared.
#include "matmul/problem.h"
#include "peers/peers.h"

namespace tilewright::bench {
namespace {

// CBLAS's enumerations, and MKL's additions to them.
constexpr int kRowMajor = 101;
constexpr int kAsStored = 111;
constexpr int kTransposed = 112;
constexpr int kPacked = 151;
constexpr int kMatrixB = 162;
constexpr int kOneOffset = 173;

/// A problem as CBLAS takes it.
struct Call {
  explicit Call(const Problem& problem)
      : trans_a(problem.lhs.transposed ? kTransposed : kAsStored),
        trans_b(problem.rhs.transposed ? kTransposed : kAsStored),
        m(problem.m),
        n(problem.n),
        k(problem.k),
        lda(problem.lhs.leading),
        ldb(problem.rhs.leading),
        ldc(problem.out.leading),
        a(problem.lhs.data()),
        b(problem.rhs.data()),
        c(problem.out.data()) {}

  int trans_a, trans_b, m, n, k, lda, ldb, ldc;
  const void* a;
  const void* b;
  void* c;
};

class Entries {
 public:
  Entries(const char* name, const char* library, const Problem& problem, Case& to)
      : name_(name), library_(library), problem_(problem), call_(problem), to_(to) {}

  /// Scalar is the type of alpha and beta.
  template <class Scalar>
  void gemm(const std::string& routine) {
    using Gemm =
        void(int, int, int, int, int, int, Scalar, const void*, int, const void*, int, Scalar, void*, int);
    add<Gemm>(routine, [x = call_](Gemm* f) {
      f(kRowMajor, x.trans_a, x.trans_b, x.m, x.n, x.k, 1, x.a, x.lda, x.b, x.ldb, 0, x.c, x.ldc);
    });
  }

  template <class Scalar>
  void gemv(const std::string& routine) {
    if (problem_.m != 1 && problem_.n != 1) return;
    const bool column = problem_.n == 1;
    const Matrix& matrix = column ? problem_.lhs : problem_.rhs;
    const Matrix& vector = column ? problem_.rhs : problem_.lhs;
    const int trans = matrix.transposed == column ? kTransposed : kAsStored;
    const int rows = matrix.transposed ? matrix.columns : matrix.rows;
    const int length = matrix.transposed ? matrix.rows : matrix.columns;
    const int step = column ? vector.row_stride() : vector.column_stride();
    using Gemv = void(int, int, int, int, Scalar, const void*, int, const void*, int, Scalar, void*, int);
    add<Gemv>(routine, [=, &matrix, &vector, x = call_](Gemv* f) {
      f(kRowMajor, trans, rows, length, 1, matrix.data(), matrix.leading, vector.data(), step, 0, x.c,
        column ? x.ldc : 1);
    });
  }

  /// MKL's cblas_sgemm_compute and cblas_dgemm_compute, which take alpha when they pack.
  template <class Scalar>
  void packed_gemm(const std::string& routine) {
    const auto packed = pack<Scalar>(routine, Scalar{1});
    using Compute =
        void(int, int, int, int, int, int, const void*, int, const void*, int, Scalar, void*, int);
    if (packed == nullptr) return;
    add<Compute>(routine + "_compute", [packed, x = call_](Compute* f) {
      f(kRowMajor, x.trans_a, kPacked, x.m, x.n, x.k, x.a, x.lda, packed.get(), x.ldb, 0, x.c, x.ldc);
    });
  }

  void packed_bf16_gemm(const std::string& routine) {
    const auto packed = pack(routine);
    using Compute =
        void(int, int, int, int, int, int, float, const void*, int, const void*, int, float, void*, int);
    if (packed == nullptr) return;
    add<Compute>(routine + "_compute", [packed, x = call_](Compute* f) {
      f(kRowMajor, x.trans_a, kPacked, x.m, x.n, x.k, 1, x.a, x.lda, packed.get(), x.ldb, 0, x.c, x.ldc);
    });
  }

  /// In row-major order MKL takes an unsigned lhs and a signed rhs.
  void integer_gemm(const std::string& routine) {
    using Gemm = void(int, int, int, int, int, int, int, float, const void*, int, char, const void*, int,
                      char, float, void*, int, const int*);
    const auto enter = [&](const std::string& name, int trans_b, const std::shared_ptr<void>& b) {
      add<Gemm>(name, [=, x = call_](Gemm* f) {
        const int offset = 0;
        f(kRowMajor, x.trans_a, trans_b, kOneOffset, x.m, x.n, x.k, 1, x.a, x.lda, 0, b.get(), x.ldb, 0, 0,
          x.c, x.ldc, &offset);
      });
    };
    enter(routine, call_.trans_b, problem_.rhs.memory);
    if (const auto packed = pack(routine)) enter(routine + "_compute", kPacked, packed);
  }

 private:
  template <class Function, class Body>
  void add(const std::string& routine, Body body) {
    Function* function = find_function<Function>(library_, ("cblas_" + routine).c_str());
    if (function != nullptr) to_.contenders.push_back({name_, Role::peer, routine, [=] { body(function); }});
  }

  /// Null unless the problem allows it and the library can.
  template <class... Alpha>
  std::shared_ptr<void> pack(const std::string& routine, Alpha... alpha) {
    const std::string name = "cblas_" + routine + "_pack";
    const auto size = find_function<std::size_t(int, int, int, int)>(library_, (name + "_get_size").c_str());
    if (!problem_.variant.prepacked || size == nullptr) return nullptr;
    const Call& x = call_;
    std::shared_ptr<void> packed = allocate(size(kMatrixB, x.m, x.n, x.k));
    find_function<void(int, int, int, int, int, int, Alpha..., const void*, int, void*)>(
        library_, name.c_str())(kRowMajor, kMatrixB, x.trans_b, x.m, x.n, x.k, alpha..., x.b, x.ldb,
                                packed.get());
    return packed;
  }

  const char* name_;
  const char* library_;
  const Problem& problem_;
  Call call_;
  Case& to_;
};

}  // namespace

void add_blas_libraries(const Problem& problem, const Session& session, Case& to) {
  if (problem.variant.is_layer()) return;
  for (const auto& [name, library] : {std::pair("OpenBLAS", kOpenBlas), {"BLIS", kBlis}, {"MKL", kMkl}}) {
    if (!session.wants_contender(name)) continue;
    Entries entries(name, library, problem, to);
    switch (problem.variant.lhs) {
      case ElementType::f32:
        entries.gemm<float>("sgemm");
        entries.gemv<float>("sgemv");
        entries.packed_gemm<float>("sgemm");
        break;
      case ElementType::f64:
        entries.gemm<double>("dgemm");
        entries.gemv<double>("dgemv");
        entries.packed_gemm<double>("dgemm");
        break;
      case ElementType::bf16:
        entries.gemm<float>("sbgemm");
        entries.gemv<float>("sbgemv");
        entries.gemm<float>("gemm_bf16bf16f32");
        entries.packed_bf16_gemm("gemm_bf16bf16f32");
        break;
      case ElementType::u8: entries.integer_gemm("gemm_s8u8s32"); break;
      default: break;
    }
  }
}

}  // namespace tilewright::bench
