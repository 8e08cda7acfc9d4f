#include "matmul/problem.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>
#include <stdexcept>

#include "harness/halves.h"

namespace tilewright::bench {
namespace {

constexpr int kSamples = 160;

template <class T, class Make>
void generate(const Matrix& matrix, Make make) {
  std::generate_n(matrix.data<T>(), matrix.bytes() / sizeof(T), make);
}

void randomize(const Matrix& matrix, std::uint64_t state) {
  // The top of a linear congruential sequence, which fills the largest operands in milliseconds.
  const auto bits = [&] {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::int32_t>(state >> 32);
  };
  const auto real = [&] { return static_cast<float>(bits() >> 8) * 0x1p-23F; };
  switch (matrix.type) {
    case ElementType::f32: return generate<float>(matrix, real);
    case ElementType::f64: return generate<double>(matrix, [&] { return bits() * 0x1p-31; });
    case ElementType::bf16:
      return generate<std::uint16_t>(matrix, [&] { return std::bit_cast<std::uint32_t>(real()) >> 16; });
    case ElementType::f16:  // either sign, from 1/4 to 1
      return generate<std::uint16_t>(matrix, [&] { return (bits() >> 16 & 0x87ff) + 0x3400; });
    default: return generate<std::int8_t>(matrix, [&] { return bits() >> 24; });
  }
}

struct Sample {
  std::int64_t row;
  std::int64_t column;
  double value;
  double tolerance;
};

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    default: throw std::logic_error("the benchmark has no reference for this activation");
  }
}

Sample reference(const Problem& problem, std::int64_t row, std::int64_t column) {
  double sum = 0;
  double magnitudes = 0;
  for (std::int64_t i = 0; i < problem.k; ++i) {
    const double product = problem.lhs.at(row, i) * problem.rhs.at(i, column);
    sum += product;
    magnitudes += std::abs(product);
  }
  // The signs are random, so rounding errors stay within a few ulps of the magnitudes' sum at any k.
  const bool integers = problem.rhs.type == ElementType::i8;
  double tolerance = integers ? 0 : magnitudes * (problem.rhs.type == ElementType::f64 ? 0x1p-48 : 0x1p-19);
  if (problem.variant.is_layer()) {
    if (integers) sum *= problem.scales.at(0, column);
    sum = activate(problem.variant.activation, sum + problem.bias.at(0, column));
    tolerance += 1e-5 * (1 + std::abs(sum));
  }
  if (problem.out.type == ElementType::bf16) tolerance += std::abs(sum) * 0x1p-8;
  if (problem.out.type == ElementType::u8) return {row, column, std::clamp(sum, 0.0, 255.0), tolerance + 0.5};
  return {row, column, sum, tolerance};
}

}  // namespace

Matrix::Matrix(ElementType element_type, std::int64_t row_count, std::int64_t column_count,
               bool is_transposed, const Variant& variant)
    : type(element_type),
      rows(row_count),
      columns(column_count),
      transposed(is_transposed),
      leading(transposed ? rows : columns) {
  if (variant.leading != nullptr) leading = variant.leading(leading);
  memory = variant.from_malloc ? std::shared_ptr<void>(std::malloc(bytes()), std::free) : allocate(bytes());
  if (memory == nullptr) throw std::bad_alloc();
}

double Matrix::at(std::int64_t row, std::int64_t column) const {
  const std::int64_t i = row * row_stride() + column * column_stride();
  switch (type) {
    case ElementType::f32: return data<float>()[i];
    case ElementType::f64: return data<double>()[i];
    case ElementType::bf16: return std::bit_cast<float>(std::uint32_t{data<std::uint16_t>()[i]} << 16);
    case ElementType::f16: return normal_f16(data<std::uint16_t>()[i]);
    case ElementType::i8: return data<std::int8_t>()[i];
    case ElementType::u8: return data<std::uint8_t>()[i];
    case ElementType::i32: return data<std::int32_t>()[i];
    default: throw std::logic_error("the benchmark has no reference for this type");
  }
}

Problem::Problem(const Shape& shape, const Variant& kind)
    : Shape(shape),
      variant(kind),
      lhs(kind.lhs, m, k, kind.transpose_lhs, kind),
      rhs(kind.rhs, k, n, kind.transpose_rhs, kind),
      out(kind.out, m, n, false, kind),
      bias(ElementType::f32, 1, n),
      scales(ElementType::f32, 1, n) {
  randomize(lhs, 1);
  randomize(rhs, 2);
  randomize(bias, 3);
  // These spread the positive int8 sums over the range of a u8.
  const double typical_scale = 0.008 / std::sqrt(static_cast<double>(k));
  for (std::int64_t j = 0; j < n; ++j) scales.data<float>()[j] = typical_scale * (1 + bias.at(0, j) / 2);
}

Case Problem::to_case() const {
  std::vector<Sample> samples = {reference(*this, 0, 0), reference(*this, 0, n - 1),
                                 reference(*this, m - 1, 0), reference(*this, m - 1, n - 1)};
  std::mt19937_64 random(m + n + k);
  while (samples.size() < kSamples) {
    const auto element = static_cast<std::int64_t>(random() % (m * n));
    samples.push_back(reference(*this, element / n, element % n));
  }
  Case result{group, name(), operations()};
  result.clear = [this] { std::memset(out.data(), 0x5A, out.bytes()); };
  result.check = [this, samples](const Contender&) {
    return std::ranges::all_of(samples, [&](const Sample& sample) {
      return std::abs(out.at(sample.row, sample.column) - sample.value) <= sample.tolerance;
    });
  };
  return result;
}

}  // namespace tilewright::bench
