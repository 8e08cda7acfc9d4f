// The suite `cliffs`: seeded shapes that no schedule was written for, to find where the speed falls away.
#include <cmath>
#include <random>

#include "matmul/problem.h"

namespace tilewright::bench {
namespace {

constexpr int kShapes = 300;
constexpr int kLog2OfLargestSide = 12;

/// Every octave is as likely as any other. Only the generator's raw bits are the same in every C++ library.
std::int64_t any_side(std::mt19937_64& random, bool is_power_of_two) {
  if (is_power_of_two) return std::int64_t{1} << random() % (kLog2OfLargestSide + 1);
  return std::llround(std::exp2(static_cast<double>(random() >> 11) * 0x1p-53 * kLog2OfLargestSide));
}

void run_cliffs(Session& session) {
  std::mt19937_64 random(session.seed());
  for (int i = 0; i < kShapes; ++i) {
    // Since 3 and 4 share no factor, powers of two meet every pair of transposes.
    const bool powers = i % 3 == 0;
    const Variant variant = {
        .transpose_lhs = i % 4 / 2 != 0, .transpose_rhs = i % 2 != 0, .from_malloc = true};
    const std::string group = {variant.transpose_lhs ? 'T' : 'N', variant.transpose_rhs ? 'T' : 'N'};
    const Shape shape = {group, any_side(random, powers), any_side(random, powers), any_side(random, powers)};
    if (session.wants_case(shape.group, shape.name())) measure_beside_peers(Problem(shape, variant), session);
  }
}

const bool kAdded = add_suites({{.name = "cliffs",
                                 .title = "f32, 300 seeded shapes with every pair of transposes, from malloc",
                                 .unit = "GFLOP/s",
                                 .columns = all_matmul_columns(),
                                 .run = run_cliffs,
                                 .peak = Peak::f32,
                                 .runs = every_condition()}});

}  // namespace
}  // namespace tilewright::bench
