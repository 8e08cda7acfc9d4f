#include "tuning/families/sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace tilewright::tuning {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::Loop;
using std::int64_t;

/// A place in a box: for each size, 0 at the start of its range and 1 at the end, by octaves.
using Point = std::array<double, 3>;

/// How many shapes a set has, and what they may cost. Costly shapes make for a smaller set.
struct Allowance {
  std::size_t least_shapes;
  std::size_t most_shapes;
  double cost_of_one;
  double cost_of_all;
};

constexpr Allowance kSearched = {3, 8, 0x1p25, 0x1p28};
constexpr Allowance kHeldOut = {6, 16, 0x1p27, 0x1p31};

/// The first four reach both ends of every range, whatever has to shrink.
constexpr Point kCorners[] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 0, 0},
                              {1, 1, 1}, {1, 1, 0}, {0, 1, 1}, {1, 0, 1}};
/// Blocks show their worth only on large shapes, so the far corner may cost this many times as much as
/// another.
constexpr double kFarCornerFactor = 8;
constexpr int kMostPoints = 200;

/// malloc promises no more alignment than this, and gives large blocks just this much.
constexpr int kMallocAlignment = 16;
/// No rule gives a second thread to less.
constexpr double kLeastThreadedWork = 1 << 15;

/// The R3 sequence, any stretch of which is spread evenly. It is stretched so that some points lie on the
/// faces.
Point spread_point(int number) {
  constexpr Point kSteps = {0.8191725134, 0.6710436067, 0.5497004779};
  Point point = {};
  for (const Loop loop : {kM, kN, kK})
    point[loop] = std::clamp(1.2 * std::fmod(0.5 + number * kSteps[loop], 1.0) - 0.1, 0.0, 1.0);
  return point;
}

Sizes sizes_at(const Box& box, const Point& point, bool prefers_powers) {
  Sizes sizes = {};
  for (const Loop loop : {kM, kN, kK}) {
    const auto least = static_cast<double>(box.least[loop]);
    sizes[loop] = std::llround(least * std::pow(static_cast<double>(box.most[loop]) / least, point[loop]));
    const auto below = static_cast<int64_t>(std::bit_floor<std::uint64_t>(sizes[loop]));
    const int64_t power = below >= box.least[loop] ? below : 2 * below;
    if (prefers_powers && power <= box.most[loop]) sizes[loop] = power;
  }
  return sizes;
}

/// Pads rows and columns to a power of two, which puts them all in the same few sets of a cache.
void pad_strides(MatmulShape& shape) {
  const auto stride = [](detail::Form form, int64_t rows, int64_t columns) {
    const int64_t length = form == detail::kTransposed ? rows : columns;
    return form == detail::kPacked || rows == 1 || columns == 1
               ? 0
               : static_cast<int64_t>(std::bit_ceil<std::uint64_t>(length));
  };
  shape.lhs_stride = stride(shape.lhs, shape.m, shape.k);
  shape.rhs_stride = stride(shape.rhs, shape.k, shape.n);
  shape.out_stride = stride(detail::kPlain, shape.m, shape.n);
}

/// One set of shapes as it is filled.
class Picker {
 public:
  Picker(const Family& family, const Allowance& allowance, std::set<Sizes>& taken)
      : family_(family), allowance_(allowance), taken_(taken) {}

  /// Does nothing if the set is full, or if either set has those sizes.
  void offer(const Point& point, bool is_corner) {
    const std::size_t number = shapes.size();
    if (number == allowance_.most_shapes ||
        (number >= allowance_.least_shapes && cost_ > allowance_.cost_of_all))
      return;
    const bool has_powers = number % 3 == 2;
    const Sizes sizes = family_.member(affordable_sizes(point, has_powers && !is_corner)).sizes();
    if (!taken_.insert(sizes).second) return;
    MatmulShape& shape = shapes.emplace_back(family_.member(sizes, number));
    cost_ += cost_of(shape);
    if (family_.share == 0) return;
    if (has_powers) pad_strides(shape);
    shape.misalignment = number % 5 == 4 ? 0 : kMallocAlignment;
  }

  std::vector<MatmulShape> shapes;

 private:
  /// One size stays where the point has it, and the others shrink as far as they must and can. From the far
  /// corner, all shrink.
  Sizes affordable_sizes(Point point, bool prefers_powers) const {
    const Box& box = family_.box;
    const bool is_far_corner = point == Point{1, 1, 1};
    const double most_cost = std::max(allowance_.cost_of_one * (is_far_corner ? kFarCornerFactor : 1),
                                      8 * cost_of(family_.member(box.least)));
    const Loop kept = std::ranges::max(
        {kM, kN, kK}, {}, [&](Loop loop) { return box.least[loop] < box.most[loop] ? point[loop] : -1; });
    for (int attempt = 0;; ++attempt) {
      const Sizes sizes = sizes_at(box, point, prefers_powers);
      if (attempt == 50 || cost_of(family_.member(sizes)) <= most_cost) return sizes;
      for (const Loop loop : {kM, kN, kK}) point[loop] *= loop == kept && !is_far_corner ? 1 : 0.9;
    }
  }

  const Family& family_;
  const Allowance& allowance_;
  std::set<Sizes>& taken_;
  double cost_ = 0;
};

/// The search takes turns between one thread and all, and the race has each shape both ways.
void mix_threads(FamilySample& sample) {
  for (std::size_t number = 0; number < sample.searched.size(); ++number)
    sample.searched[number].threads = std::popcount(number) % 2;
  for (MatmulShape shape : std::exchange(sample.held_out, {})) {
    if (shape.work() >= kLeastThreadedWork) sample.held_out.push_back(shape);
    shape.threads = 1;
    sample.held_out.push_back(shape);
  }
}

}  // namespace

std::vector<TimedShape> timed_shapes(std::span<const MatmulShape> shapes, int threads) {
  std::vector<TimedShape> timed;
  for (const MatmulShape& shape : shapes)
    timed.push_back({shape.name(), 2 * shape.work(), shape.threads != 0 ? shape.threads : threads});
  return timed;
}

double cost_of(const MatmulShape& shape) {
  const auto elements = static_cast<double>(shape.m * shape.k + shape.k * shape.n + shape.m * shape.n);
  return shape.work() + kWorkOfByte * size_of(shape.types.rhs) * static_cast<double>(shape.batch) * elements;
}

FamilySample sample_of(const Family& family, int threads) {
  std::set<Sizes> taken;
  Picker searched(family, kSearched, taken);
  Picker held_out(family, kHeldOut, taken);
  for (const Point& corner : kCorners) {
    if (static_cast<double>(taken.size() + 1) < family.members()) held_out.offer(corner, true);
  }
  for (int number = 0; number < kMostPoints; ++number) {
    // The search goes first, so that it gets a shape even where the corners have left only one.
    searched.offer(spread_point(number), false);
    if (!searched.shapes.empty()) held_out.offer(spread_point(kMostPoints + number), false);
  }
  FamilySample sample = {searched.shapes, held_out.shapes};
  if (family.share > 0 && threads > 1) mix_threads(sample);
  return sample;
}

}  // namespace tilewright::tuning
