// Checks in a moment, even under emulation, that a package works on the CPU that it finds itself on.
#include <tilewright/tilewright.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

namespace tw = tilewright;

namespace {

// Ragged for every tile, with more than one block of k.
constexpr int kM = 23, kN = 87, kK = 601;

int failures = 0;

void expect(bool holds, const std::string& what, const tw::Status& status = {}) {
  if (holds && status.ok()) return;
  std::printf("error: %s is wrong. %s\n", what.c_str(), status.message());
  ++failures;
}

template <class T, class Make>
std::vector<T> random_vector(int size, const Make& make) {
  std::minstd_rand random(size);
  std::vector<T> values(size);
  for (T& value : values) value = make(static_cast<int>(random() % (1 << 24)));
  return values;
}

/// An integer, which must be small unless T is one too.
template <class T>
T number(int value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if constexpr (std::is_same_v<T, tw::BFloat16>) {
    return {static_cast<std::uint16_t>(bits >> 16)};
  } else if constexpr (std::is_same_v<T, tw::Float16>) {
    return {static_cast<std::uint16_t>(
        value == 0 ? 0 : (bits >> 16 & 0x8000) | (((bits >> 13) - 0x1c000) & 0x7fff))};
  } else {
    return static_cast<T>(value);
  }
}

/// Integers from `least` up, `range` of them, whose sums are exact.
template <class L, class R, class O>
void check_exact_product(int lhs_least, int range) {
  const auto x = random_vector<int>(kM * kK, [&](int bits) { return lhs_least + bits % range; });
  const auto w = random_vector<int>(kK * kN, [&](int bits) { return bits % range - range / 2; });
  std::vector<L> a(x.size());
  std::vector<R> b(w.size());
  std::ranges::transform(x, a.begin(), number<L>);
  std::ranges::transform(w, b.begin(), number<R>);
  std::vector<O> expected(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    int sum = 0;
    for (int k = 0; k < kK; ++k) sum += x[i / kN * kK + k] * w[k * kN + i % kN];
    expected[i] = static_cast<O>(sum);
  }

  const std::string name = std::string(name_of(tw::kElementType<L>)) + " x " + name_of(tw::kElementType<R>);
  for (const auto [m, n] : {std::pair{kM, kN}, {1, kN}, {kM, 1}}) {
    std::vector<O> c(kM * kN);
    const tw::Status status = tw::matmul(tw::view(a.data(), {m, kK}), tw::view(b.data(), {kK, n}, {kN, 1}),
                                         tw::view(c.data(), {m, n}, {kN, 1}));
    bool right = true;
    for (int i = 0; i < kM * kN; ++i) right &= c[i] == (i / kN < m && i % kN < n ? expected[i] : 0);
    expect(right, name + " into " + std::to_string(m) + "x" + std::to_string(n), status);
  }
}

/// Every instruction set with a fused multiply-add must give these bits, and so the same as each other.
void check_bits_of_prepacked_product() {
  const auto real = [](int bits) { return std::ldexp(static_cast<float>(bits), -23) - 1; };
  const auto a = random_vector<float>(kM * kK, real), b = random_vector<float>(kK * kN, real);
  std::vector<float> c(kM * kN), expected(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    // All of these are multiples of 2^-46 below 2^7, so a double holds the sum exactly. MinGW's fma is not
    // exact.
    for (int k = 0; k < kK; ++k)
      expected[i] = static_cast<float>(double{a[i / kN * kK + k]} * b[k * kN + i % kN] + expected[i]);
  }
  const auto weights = tw::pack_rhs(tw::view(b.data(), {kK, kN}));
  const tw::Status status = tw::matmul(tw::view(a.data(), {kM, kK}), *weights, tw::view(c.data(), {kM, kN}));
  expect(c == expected, "a bit of the prepacked f32 product", status);
}

}  // namespace

int main() {
  const std::string isa = tw::instruction_set();
  const char* expected_isa = std::getenv("EXPECTED_ISA");
  expect(expected_isa == nullptr || isa == expected_isa, "the choice of " + isa);

  check_exact_product<float, float, float>(-8, 16);
  check_exact_product<double, double, double>(-8, 16);
  check_exact_product<tw::Float16, tw::Float16, float>(-8, 16);
  check_exact_product<tw::BFloat16, tw::BFloat16, float>(-8, 16);
  check_exact_product<std::int8_t, std::int8_t, std::int32_t>(-128, 256);
  check_exact_product<std::uint8_t, std::int8_t, std::int32_t>(0, 256);
  if (isa != "sse2" && isa != "simd128") check_bits_of_prepacked_product();
  std::printf("%s: %d failures\n", isa.c_str(), failures);
  return failures == 0 ? 0 : 1;
}
