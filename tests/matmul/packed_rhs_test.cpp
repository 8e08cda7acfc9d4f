// Packing several matrices as one, and reading columns back.
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(PackedMatrices);

template <class T>
void check_join_and_columns(Random& random, int turn) {
  const bool is_large = turn == 0;  // enough for several threads
  const int64_t k = is_large ? 700 : between(random, 0, 40);
  std::vector<Matrix<T>> parts;
  std::vector<View<const T, 2>> views;
  int64_t n = 0;
  for (int64_t left = is_large ? 3 : between(random, 1, 4); left > 0; --left) {
    parts.push_back(
        Matrix<T>(k, is_large ? 333 : between(random, 0, 70), any_order(random)).fractions(random));
    views.push_back(parts.back().view);
    n += parts.back().columns;
  }
  const auto whole = Matrix<T>(k, n).fill([&](int64_t i, int64_t j) {
    const Matrix<T>* part = parts.data();
    for (; j >= part->columns; ++part) j -= part->columns;
    return value_of((*part)(i, j));
  });

  PackedLayout layout = *preferred_layout<T>(k, n);
  if (turn % 2 == 1) {
    layout.tile_k = static_cast<std::int32_t>(between(random, 1, 5));
    layout.tile_n = static_cast<std::int32_t>(between(random, 1, 9));
    std::memcpy(layout.order, std::array{"NKnk", "NKkn", "KNnk", "KNkn"}[random() % 4], sizeof layout.order);
  }
  const std::size_t bytes = *packed_bytes(layout);
  const Guarded<unsigned char> expected(bytes), actual(bytes);
  std::ranges::fill(actual, 0x7b);
  ASSERT_OK(pack_rhs(whole.view, layout, expected.data(), bytes).status());
  const auto joined = pack_rhs<T>(views, layout, actual.data(), bytes, {.threads = 4});
  ASSERT_OK(joined.status());
  ASSERT_TRUE(std::ranges::equal(actual, expected));

  const Matrix<T> unpacked(k, n);
  ASSERT_OK(unpack_rhs(*pack_rhs<T>(views), unpacked.view));
  ASSERT_TRUE(unpacked.holds(whole.values()));

  const int64_t count = n == 0 ? 0 : between(random, 0, 9);
  const auto columns = Matrix<std::int32_t>(1, count, any_order(random)).fill([&](int64_t, int64_t j) {
    return j == 0 ? n - 1 : between(random, 0, n - 1);
  });
  const Matrix<T> rows(count, k, any_order(random));
  ASSERT_OK(read_columns(*joined, columns.line(), rows.view));
  const auto picked = [&](int64_t i, int64_t j) { return value_of(whole(j, columns(0, i))); };
  ASSERT_TRUE(rows.holds(Matrix<T>(count, k).fill(picked).values()));
}

TEST_P(PackedMatrices, AJoinHasTheBytesOfTheWholeAndGivesItsColumnsBack) {
  Random random(61);
  for (int turn = 0; turn < 40 && !HasFatalFailure(); ++turn) {
    SCOPED_TRACE(turn);
    check_join_and_columns<float>(random, turn);
    check_join_and_columns<BFloat16>(random, turn);
    check_join_and_columns<std::int8_t>(random, turn);
  }
}

}  // namespace
}  // namespace tilewright::test
