// How the sizes of the caches are found, and what follows them. cachegrind_test.py counts the misses.
#include "contract/blocking.h"
#include "contract/matmul_table.h"
#include "contract/select.h"
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

using namespace detail;

constexpr std::uint32_t kK1 = 1 << 10;
/// Haswell, Zen 2, Zen 5, Sapphire Rapids and Apple M1.
constexpr Caches kRealCaches[] = {{32 * kK1, 256 * kK1},
                                  {32 * kK1, 512 * kK1},
                                  {48 * kK1, 1024 * kK1},
                                  {48 * kK1, 2048 * kK1},
                                  {128 * kK1, 2048 * kK1}};

/// Stands in for another CPU while it lives.
class OtherCaches {
 public:
  explicit OtherCaches(Caches caches) { set_cpu_caches(caches); }
  ~OtherCaches() { set_cpu_caches(own_); }
  OtherCaches(const OtherCaches&) = delete;
  OtherCaches& operator=(const OtherCaches&) = delete;

 private:
  Caches own_ = cpu_caches();
};

TEST(Caches, TheVariableTakesTwoSizesWithUnits) {
  EXPECT_EQ(parse_caches("32K,1M"), (Caches{32 * kK1, 1024 * kK1}));
  EXPECT_EQ(parse_caches("48k, 1280k"), (Caches{48 * kK1, 1280 * kK1}));
  for (const char* wrong : {"", "32K", "32,512", "32K,", "32K,1M,8M", "-32K,1M", "32K,99999999999M", "0K,1M"})
    EXPECT_EQ(parse_caches(wrong), Caches()) << wrong;
  EXPECT_EQ(parse_caches(nullptr), Caches());
}

TEST(Caches, ASizeThatNoCoreHasIsNotBelieved) {
  for (const Caches real : kRealCaches) EXPECT_EQ(believable(real), real);
  EXPECT_EQ(believable({}), kUsualCaches);
  EXPECT_EQ(believable({64, 32 * kK1 * kK1}), (Caches{16 * kK1, 2048 * kK1}));
  EXPECT_EQ(believable(cpu_caches()), cpu_caches());
}

TILEWRIGHT_SUITE_FOR_EACH_ISA(FollowingCaches);

TEST_P(FollowingCaches, TheBlockThatIsReadAgainFillsAFairPartOfL2) {
  for_each_types([]<class T>(T) {
    const MatmulEntry& entry = *table_for<typename T::Rhs>().find(kElementType<typename T::Lhs>);
    Contraction large;
    std::ranges::fill(large.extent, 10'000);
    large.lhs = {0, kElementType<typename T::Lhs>, false, {10'000}, {1}};
    large.rhs = {0, kElementType<typename T::Rhs>, false, {10'000}, {1}};
    large.out = {0, kElementType<typename T::Out>, false, {10'000}, {1}};
    const MatmulRule& rule = *select_rule(entry.rules, large);
    const int bytes = size_of(rule.inner_tiles == kN ? large.rhs.type : rule.kernel_lhs);
    for (const Caches caches : kRealCaches) {
      const Blocking blocking(large, rule, 1, caches);
      const int64_t block = blocking.block[rule.inner_tiles] * blocking.block[kK] * bytes;
      EXPECT_LE(block, caches.l2 * 2 / 3) << caches.l2;
      EXPECT_GE(block, caches.l2 / 8) << caches.l2;
    }
  });
}

TEST_P(FollowingCaches, ASmallProductIsOneBlockHoweverWideItsRulesTile) {
  const MatmulEntry& entry = *table_for<float>().find(ElementType::f32);
  Contraction small;
  std::ranges::fill(small.extent, 32);
  small.lhs = small.rhs = {0, ElementType::f32, false, {32}, {1}};
  small.out = small.lhs;
  MatmulRule rule = entry.rules.back();
  rule.tile[rule.inner_tiles] *= 1024;
  rule.l2_bytes_per_element = 16;
  EXPECT_TRUE(fits_caches(rule, kRealCaches[0], 32, 32, 32));
  EXPECT_EQ(Blocking(small, rule, 1, kRealCaches[0]).k_blocks, 1);
}

TEST_P(FollowingCaches, APackedRhsKeepsItsLayoutAndItsBits) {
  for_each_types([]<class T>(T) {
    Random random(41);
    const auto lhs = Matrix<typename T::Lhs>(13, 1700).fractions(random);
    const auto rhs = Matrix<typename T::Rhs>(1700, 150).fractions(random);
    const auto packed = pack_rhs(rhs.view);
    const Matrix<typename T::Out> expected(13, 150);
    ASSERT_OK(matmul(lhs.view, *packed, expected.view));
    for (const Caches caches : {Caches{16 * kK1, 128 * kK1}, Caches{128 * kK1, 2048 * kK1}}) {
      const OtherCaches other(caches);
      const auto again = pack_rhs(rhs.view);
      ASSERT_EQ(again->layout(), packed->layout());
      EXPECT_EQ(std::memcmp(again->data(), packed->data(), *packed_bytes(packed->layout())), 0);
      const Matrix<typename T::Out> out(13, 150);
      ASSERT_OK(matmul(lhs.view, *packed, out.view));
      EXPECT_TRUE(out.holds(expected.values())) << caches.l2;
    }
  });
}

TEST_P(FollowingCaches, TheWorkspaceStaysBoundedWithTheLargest) {
  const OtherCaches other(believable({UINT32_MAX, UINT32_MAX}));
  for_each_types([]<class T>(T) {
    Random random(42);
    for (int turn = 0; turn < 3000; ++turn) {
      const auto size = [&] { return (int64_t{1} << between(random, 0, 22)) + between(random, 0, 1); };
      const auto matrix = [&]<class E>(E* data, int64_t rows, int64_t columns) {
        const int64_t strides[][2] = {{columns, 1}, {1, rows}, {2 * columns, 2}};
        const auto [row, column] = strides[between(random, 0, 2)];
        return view(data, {rows, columns}, {row, column});
      };
      const int64_t m = size(), n = size(), k = size();
      const auto lhs = matrix(static_cast<typename T::Lhs*>(nullptr), m, k);
      const auto rhs = matrix(static_cast<typename T::Rhs*>(nullptr), k, n);
      const auto out = matrix(static_cast<typename T::Out*>(nullptr), m, n);
      const int threads = 1 << turn % 4;
      detail::OptionsFor<typename T::Rhs> options = {.context = {.threads = threads}};
      // Then out cannot hold the sums.
      if constexpr (!std::is_integral_v<typename T::Rhs>) options.beta = turn % 3 == 0 ? 0.5 : 0;
      const auto bytes = matmul_workspace_bytes(lhs, rhs, out, options);
      if (sizeof(void*) == 4 && !bytes.ok()) continue;  // larger than the address space
      ASSERT_OK(bytes.status());
      ASSERT_LE(*bytes, threads * 4'000'000U) << m << "x" << n << "x" << k << ", strides " << lhs.strides[1]
                                              << " " << rhs.strides[1] << " " << out.strides[1];
    }
  });
}

}  // namespace
}  // namespace tilewright::test
