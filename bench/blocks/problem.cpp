#include "blocks/problem.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace tilewright::bench {
namespace {

constexpr int kSampledColumns = 40;

/// Rounding the lhs to 8 bits adds noise whose standard deviation is at most 1 / (127 sqrt(12)) of the norm
/// of a column's weights. This allows seven of those, which is 3% of a typical result.
constexpr double kTolerance = 0.016;

struct Sample {
  std::int64_t element;
  double value;
  double tolerance;
};

/// In the first row, the last and one at random, for the first column, the last and others at random.
std::vector<Sample> samples_of(const BlockProblem& problem) {
  std::mt19937_64 random(problem.m + problem.n + problem.k);
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  std::vector<Sample> samples;
  for (int i = 0; i < kSampledColumns; ++i) {
    const std::int64_t column = i == 0 ? 0 : i == 1 ? problem.n - 1 : below(problem.n);
    const std::vector<double> weights = problem.weights.row(column);
    for (const std::int64_t row : {std::int64_t{0}, problem.m - 1, below(problem.m)}) {
      double sum = 0;
      double squares = 0;
      for (std::int64_t j = 0; j < problem.k; ++j) {
        sum += problem.lhs()[row * problem.k + j] * weights[j];
        squares += weights[j] * weights[j];
      }
      samples.push_back({row * problem.n + column, sum, kTolerance * std::sqrt(squares)});
    }
  }
  return samples;
}

}  // namespace

BlockProblem::BlockProblem(const Shape& shape, const Weights& rhs, std::int64_t copy_count)
    : Shape(shape),
      weights(rhs),
      copies(copy_count),
      lhs_(allocate(m * k * sizeof(float))),
      out_(allocate(copies * m * n * sizeof(float))) {
  std::mt19937 random(1);
  std::generate_n(lhs(), m * k, [&] { return static_cast<float>(random() >> 8) * 0x1p-23F - 1; });
  if (copies > 1) lhs()[0] = 0;
}

Case BlockProblem::to_case() const {
  Case result{weights.kind.name(), name(), operations() * static_cast<double>(copies)};
  result.clear = [this] { std::memset(out(0), 0x5A, copies * m * n * sizeof(float)); };
  result.check = [this, samples = samples_of(*this)](const Contender&) {
    for (std::int64_t copy = 0; copy < copies; ++copy) {
      for (const Sample& sample : samples) {
        if (!(std::abs(out(copy)[sample.element] - sample.value) <= sample.tolerance)) return false;
      }
    }
    return true;
  };
  return result;
}

}  // namespace tilewright::bench
