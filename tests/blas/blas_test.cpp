// The static BLAS library, on every target. reference_test.py runs the reference testers on the shared one.
#include "support/blas.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "support/guarded.h"

static std::string reported;

extern "C" void xerbla_(const char* routine, const int* position, std::size_t routine_length) {
  reported += std::string(routine, routine_length) + std::to_string(*position);
}

namespace tilewright::test {
namespace {

using testing::ElementsAre;

/// op(X), with gaps between its lines, ending at an unmapped page. The gaps hold numbers too.
template <class T>
struct Matrix {
  Matrix(int rows, int columns, bool by_rows, std::mt19937& random)
      : dense_rows(by_rows),
        leading((by_rows ? columns : rows) + static_cast<int>(random() % 3)),
        memory(rows == 0 || columns == 0 ? 0 : index(rows - 1, columns - 1) + 1) {
    for (T& element : memory) element = static_cast<T>(random() % 9) - 4;
  }
  int index(int row, int column) const {
    return dense_rows ? row * leading + column : column * leading + row;
  }
  T at(int row, int column) const { return memory[index(row, column)]; }

  bool dense_rows;
  int leading;
  Guarded<T> memory;
};

template <class T, class Cblas, class Fortran>
void check_random_calls(Cblas cblas, Fortran fortran) {
  std::mt19937 random(sizeof(T));
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int call = 0; call < 300; ++call) {
    const int limit = call % 30 == 0 ? 150 : 20;
    const int m = below(limit), n = below(limit), k = below(limit), op_a = below(4), op_b = below(4);
    const bool row_major = call % 3 == 0;
    const T alpha = static_cast<T>(below(4)) / 2, beta = static_cast<T>(below(4)) / 2;
    const Matrix<T> a(m, k, row_major == (op_a % 3 == 0), random),
        b(k, n, row_major == (op_b % 3 == 0), random);
    const Matrix<T> c(m, n, row_major, random);

    std::vector<T> expected(c.memory.begin(), c.memory.end());
    for (int i = 0; i < m * n; ++i) {
      T sum = 0;
      for (int j = 0; j < k; ++j) sum += a.at(i / n, j) * b.at(j, i % n);
      expected[c.index(i / n, i % n)] = alpha * sum + beta * c.at(i / n, i % n);
    }
    if (call % 3 == 1) {
      fortran(&"NTCR"[op_a], &"ntcr"[op_b], &m, &n, &k, &alpha, a.memory.data(), &a.leading, b.memory.data(),
              &b.leading, &beta, c.memory.data(), &c.leading);
    } else {
      cblas(row_major ? kRowMajor : kColumnMajor, kNoTrans + op_a, kNoTrans + op_b, m, n, k, alpha,
            a.memory.data(), a.leading, b.memory.data(), b.leading, beta, c.memory.data(), c.leading);
    }
    ASSERT_TRUE(std::ranges::equal(c.memory, expected)) << "call " << call;
  }
}

TEST(Blas, SgemmEqualsThePlainLoop) { check_random_calls<float>(cblas_sgemm, sgemm_); }
TEST(Blas, DgemmEqualsThePlainLoop) { check_random_calls<double>(cblas_dgemm, dgemm_); }

TEST(Blas, DoesNotReadWhatAZeroMultiplies) {
  const float a[] = {1, 2}, b[] = {3, 4};
  float c[] = {NAN, NAN, INFINITY, NAN};
  cblas_sgemm(kRowMajor, kNoTrans, kNoTrans, 2, 2, 1, 2, a, 1, b, 2, 0, c, 2);
  EXPECT_THAT(c, ElementsAre(6, 8, 12, 16));
  cblas_sgemm(kRowMajor, kNoTrans, kNoTrans, 2, 2, 9, 0, nullptr, 9, nullptr, 2, 0.5, c, 2);
  EXPECT_THAT(c, ElementsAre(3, 4, 6, 8));
  cblas_sgemm(kRowMajor, kNoTrans, kNoTrans, 2, 2, 0, NAN, nullptr, 1, nullptr, 2, 2, c, 2);
  EXPECT_THAT(c, ElementsAre(6, 8, 12, 16));
}

TEST(Blas, TakesALeadingDimensionOf0ForAnEmptyMatrix) {
  float c[] = {1, 2, 3, 4};
  cblas_sgemm(kRowMajor, kNoTrans, kTrans, 2, 2, 0, 1, nullptr, 0, nullptr, 0, 3, c, 2);
  cblas_sgemm(kColumnMajor, kNoTrans, kTrans, 0, 0, 2, 1, nullptr, 0, nullptr, 0, 3, nullptr, 0);
  EXPECT_THAT(c, ElementsAre(3, 6, 9, 12));
  EXPECT_EQ(reported, "");
}

TEST(Blas, TakesBlocksOfOneArray) {
  double x[] = {0, 2, 3, 10};  // LU's update: the corner loses its column times its row
  cblas_dgemm(kColumnMajor, kNoTrans, kNoTrans, 1, 1, 1, -1, x + 1, 2, x + 2, 2, 1, x + 3, 2);
  EXPECT_THAT(x, ElementsAre(0, 2, 3, 4));
}

TEST(Blas, ReportsABadArgumentToXerblaAndWritesNothing) {
  const auto report_for = [](int layout, int op_a, int m, int k, int lda, int ldc) {
    const float ones[] = {1, 1, 1, 1};
    float c[] = {7, 7, 7, 7};
    cblas_sgemm(layout, op_a, kNoTrans, m, 2, k, 1, ones, lda, ones, 2, 0, c, ldc);
    EXPECT_THAT(c, testing::Each(7));
    return std::exchange(reported, "");
  };
  EXPECT_EQ(report_for(0, kNoTrans, 2, 2, 2, 2), "SGEMM 0");
  EXPECT_EQ(report_for(kColumnMajor, 'N', 2, 2, 2, 2), "SGEMM 1");
  EXPECT_EQ(report_for(kColumnMajor, kNoTrans, -1, 2, 2, 2), "SGEMM 3");
  EXPECT_EQ(report_for(kRowMajor, kNoTrans, -1, 2, 2, 2), "SGEMM 4");
  EXPECT_EQ(report_for(kColumnMajor, kConjTrans, 2, -1, 2, 2), "SGEMM 5");
  EXPECT_EQ(report_for(kColumnMajor, kNoTrans, 2, 1, 1, 2), "SGEMM 8");
  EXPECT_EQ(report_for(kRowMajor, kTrans, 2, 1, 1, 2), "SGEMM 10");
  EXPECT_EQ(report_for(kRowMajor, kNoTrans, 0, 2, 2, 1), "SGEMM 13");
}

}  // namespace
}  // namespace tilewright::test
