// convert_and_pack, against the definitions of the three formats.
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "contract/caches.h"
#include "layout/random_tensors.h"
#include "layout/walk.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(ConvertAndPack);

/// An IEEE 754 format, by the widths of its fields.
template <class T, class UnsignedType, int kExponentBits, int kFractionBits>
struct Format {
  using Element = T;
  using Bits = UnsignedType;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr std::uint32_t kSign = 1U << (kExponentBits + kFractionBits);
  static constexpr std::uint32_t kInfinity = kSign - (1U << kFractionBits);

  static double value(std::uint32_t bits) {
    const std::uint32_t size = bits & (kSign - 1);
    const int exponent = static_cast<int>(size >> kFractionBits);
    const double steps = size % (1U << kFractionBits) + (exponent > 0 ? 1U << kFractionBits : 0);
    double number = std::ldexp(steps, std::max(exponent, 1) - kBias - kFractionBits);
    if (size >= kInfinity) number = size == kInfinity ? INFINITY : NAN;
    return (bits & kSign) != 0 ? -number : number;
  }

  /// With ties to even. `number` is not NaN.
  static Bits nearest(double number) {
    const int exponent = std::clamp(std::ilogb(number), 1 - kBias, kBias + 1);
    const double steps = std::nearbyint(std::ldexp(std::abs(number), kFractionBits - exponent));
    const double size = std::min<double>(std::ldexp(exponent + kBias - 1, kFractionBits) + steps, kInfinity);
    return static_cast<Bits>(static_cast<std::uint32_t>(size) | (std::signbit(number) ? kSign : 0));
  }
};

using F32 = Format<float, std::uint32_t, 8, 23>;
using F16 = Format<Float16, std::uint16_t, 5, 10>;
using BF16 = Format<BFloat16, std::uint16_t, 8, 7>;

template <class Check>
void for_each_pair(const Check& check) {
  check(F32(), F16());
  check(F32(), BF16());
  check(F16(), F32());
  check(F16(), BF16());
  check(BF16(), F32());
  check(BF16(), F16());
}

template <class F>
DynamicView<typename F::Element> as_floats(const DynamicView<typename F::Bits>& bits) {
  return {reinterpret_cast<F::Element*>(bits.data), bits.shape, bits.strides};
}

/// Every 16-bit pattern. Those of f32 have that as their upper half, and lower halves at and beside the ties.
template <class Bits>
std::vector<Bits> patterns() {
  std::vector<Bits> all;
  for (std::uint32_t upper = 0; upper < 1 << 16; ++upper) {
    if (sizeof(Bits) == 2) {
      all.push_back(static_cast<Bits>(upper));
      continue;
    }
    for (const std::uint32_t lower : {0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xf000})
      all.push_back(static_cast<Bits>(upper << 16 | lower));
  }
  return all;
}

TEST_P(ConvertAndPack, RoundsToTheNearestInKernelsOfEveryLength) {
  for_each_pair([]<class From, class To>(From, To) {
    std::vector<typename From::Bits> source = patterns<typename From::Bits>();
    for (const std::int64_t run : {1, 4, 64}) {
      // Reversed rows are not merged into longer runs.
      const std::int64_t rows = std::ssize(source) / run;
      std::vector<typename To::Bits> out(source.size());
      const DynamicView<typename From::Bits> reversed = {&source[(rows - 1) * run], {rows, run}, {-run, 1}};
      const DynamicView<typename To::Bits> target = {&out[(rows - 1) * run], {rows, run}, {-run, 1}};
      ASSERT_TRUE(convert_and_pack(as_floats<From>(reversed), as_floats<To>(target), {}).ok());
      for (std::size_t i = 0; i < source.size(); ++i) {
        const double number = From::value(source[i]);
        if (std::isnan(number) ? !std::isnan(To::value(out[i])) : out[i] != To::nearest(number))
          FAIL() << std::hex << source[i] << " became " << out[i] << " in runs of " << run;
      }
    }
  });
}

#ifdef FE_TOWARDZERO  // WebAssembly has one mode
TEST_P(ConvertAndPack, IgnoresTheCallersRoundingMode) {
  const std::vector<float> source(100, 1 + 0x1.8p-11F);  // three quarters of the way to the next f16
  std::vector<Float16> out(source.size());
  ASSERT_EQ(std::fesetround(FE_TOWARDZERO), 0);
  const Status status = convert_and_pack(view(source.data(), {100}), view(out.data(), {100}), {});
  EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  ASSERT_TRUE(status.ok());
  for (const Float16 each : out) ASSERT_EQ(each.bits, 0x3c01);
}
#endif

template <class From, class To>
void check_layout(Dice& dice, const Ints& shape, const Context& context) {
  Ints positions = dice.order(shape.size(), true);
  positions.resize(dice.below(std::ssize(shape) + 1));
  const Ints permutation = dice.order(shape.size(), true);
  Ints tiles(positions.size());
  for (std::int64_t& tile : tiles) tile = 1 + dice.below(shape.size() > 3 ? 2 : 17);
  const Tiling tiling = {positions, tiles, permutation};
  const Indices extents = *packed_shape(shape, tiling);

  const RandomTensor<typename From::Bits> source(shape, dice);
  const RandomTensor<typename To::Bits> out(Ints(extents.begin(), extents.end()), dice);
  for (auto& bits : source.memory) bits = std::isnan(From::value(bits)) ? 0 : bits;
  const typename To::Bits padding = To::nearest(-3);
  std::vector expected(out.memory.begin(), out.memory.end());
  for_each_index(out.shape, [&](const Ints& index) {
    const auto from = source_of_packed(index, shape, positions, tiles, permutation);
    expected[out.offset(index)] =
        from ? To::nearest(From::value(source.memory[source.offset(*from)])) : padding;
  });
  const auto value = std::bit_cast<typename To::Element>(padding);
  ASSERT_TRUE(out.holds(
      convert_and_pack(as_floats<From>(source.view()), as_floats<To>(out.view()), tiling, value, context),
      expected));
}

TEST_P(ConvertAndPack, MatchesAConversionAndThenAPack) {
  Dice dice(1);
  for_each_pair([&]<class From, class To>(From, To) {
    for (int trial = 0; trial < 60; ++trial) check_layout<From, To>(dice, dice.shape(), {});
    check_layout<From, To>(dice, {150, 170}, {});
  });
}

TEST_P(ConvertAndPack, StreamsWhatIsLargerThanTheCaches) {
  const detail::Caches usual = detail::cpu_caches();
  detail::set_cpu_caches({1 << 10, 1 << 10});
  const detail::Mover& mover = *detail::select_mover(detail::tilewright_move_2, detail::usable_isas());
  EXPECT_EQ(detail::select_walk(mover, 130 * 290 * 2, true).streams, mover.stream != nullptr);
  Dice dice(2);
  for_each_pair([&]<class From, class To>(From, To) {
    for (int trial = 0; trial < 3; ++trial) check_layout<From, To>(dice, {130, 290}, {.threads = 2});
  });
  detail::set_cpu_caches(usual);
}

TEST_P(ConvertAndPack, CopiesBetweenEqualTypesAndRefusesWhatPackDoes) {
  const float source[] = {1, 2, 3};
  std::vector<float> out(4);
  const Tiling pairs = {{0}, {2}};
  ASSERT_TRUE(convert_and_pack(view(source, {3}), view(out.data(), {2, 2}), pairs, 9.0F).ok());
  EXPECT_EQ(out, (std::vector<float>{1, 2, 3, 9}));

  // The last of these floats lies on the first two halves.
  const auto halves = view(reinterpret_cast<Float16*>(&out[2]), {2, 2});
  EXPECT_EQ(convert_and_pack(view(out.data(), {3}), halves, pairs, Float16{}).code(), StatusCode::overlap);
  EXPECT_EQ(convert_and_pack(view(source, {3}), halves, pairs).code(),
            pack(view(source, {3}), view(out.data(), {2, 2}), pairs).code());
  EXPECT_EQ(out, (std::vector<float>{1, 2, 3, 9}));
}

}  // namespace
}  // namespace tilewright::test
