#include "rows.h"

#include <bit>
#include <cmath>
#include <initializer_list>
#include <numbers>

namespace minilm {
namespace {

/// For x <= 0, to about 3e-7. Unlike std::exp2, it vectorizes.
float exp2_of_negative(float x) {
  // 2^x = 2^n * 2^f, with n whole and f from -1/2 to 1/2. Adding kRound leaves n in the low bits.
  constexpr float kRound = 0x1.8p23F;
  const float power = x > -100 ? x : -100;
  const float rounded = power + kRound;
  const float f = power - (rounded - kRound);
  float sum = 1.5403530e-4F;  // Taylor's series, whose coefficients are ln(2)^i / i!
  for (const float coefficient :
       {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F, 0.69314718F, 1.0F}) {
    sum = sum * f + coefficient;
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(sum) +
                              (std::bit_cast<std::uint32_t>(rounded) << 23));
}

}  // namespace

float exponentiate(float* row, std::int64_t size, float factor) {
  float largest = row[0];
#pragma omp simd reduction(max : largest)
  for (std::int64_t i = 0; i < size; ++i) largest = row[i] > largest ? row[i] : largest;
  const float in_bits = factor * std::numbers::log2e_v<float>;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < size; ++i) sum += row[i] = exp2_of_negative((row[i] - largest) * in_bits);
  return sum;
}

void scale(float* row, std::int64_t size, float factor) {
  for (std::int64_t i = 0; i < size; ++i) row[i] *= factor;
}

void layer_norm(float* row, std::int64_t size, const float* weight, const float* bias) {
  float mean = 0, variance = 0;
#pragma omp simd reduction(+ : mean)
  for (std::int64_t i = 0; i < size; ++i) mean += row[i];
  mean /= static_cast<float>(size);
#pragma omp simd reduction(+ : variance)
  for (std::int64_t i = 0; i < size; ++i) variance += (row[i] - mean) * (row[i] - mean);
  const float factor = 1 / std::sqrt(variance / static_cast<float>(size) + 1e-12F);
#pragma omp simd
  for (std::int64_t i = 0; i < size; ++i) row[i] = (row[i] - mean) * factor * weight[i] + bias[i];
}

}  // namespace minilm
