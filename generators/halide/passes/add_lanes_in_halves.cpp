#include <bit>

#include "halide/exact.h"
#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// Adds the upper half to the lower until `lanes` are left, or an odd number.
Expr halved(Expr sum, int lanes) {
  for (int half = sum.type().lanes() / 2; half >= lanes && sum.type().lanes() % 2 == 0; half /= 2)
    sum = plus(Shuffle::make_slice(sum, 0, 1, half), Shuffle::make_slice(sum, half, 1, half));
  return sum;
}

/// In each group of `group` lanes: the sums of a's neighbours, and then those of b's.
Expr add_neighbours(const Expr& a, const Expr& b, int group) {
  const int lanes = a.type().lanes();
  std::vector<int> even;
  std::vector<int> odd;
  for (int lane = 0; lane < lanes; ++lane) {
    const int pair = lane % group * 2;
    even.push_back(pair / group * lanes + lane / group * group + pair % group);
    odd.push_back(even.back() + 1);
  }
  return plus(Shuffle::make({a, b}, even), Shuffle::make({a, b}, odd));
}

/// A vector of the totals of at most `group` vectors. Each shuffle serves two of them, and stays in a group.
Expr totals_of(std::vector<Expr> vectors, int group) {
  const int count = static_cast<int>(vectors.size());
  while (vectors.size() > 1) {
    for (std::size_t i = 0; i < vectors.size() / 2; ++i)
      vectors[i] = add_neighbours(vectors[2 * i], vectors[2 * i + 1], group);
    vectors.resize(vectors.size() / 2);
  }
  Expr sum = halved(vectors[0], group);
  for (int half = group / 2; half >= count; half /= 2)
    sum = plus(Shuffle::make_slice(sum, 0, 2, half), Shuffle::make_slice(sum, 1, 2, half));
  return sum;
}

class AddLanesInHalves : public ir::Pass {
 public:
  AddLanesInHalves() : Pass("add_lanes_in_halves", "sum of a float vector's lanes") {}

 private:
  using Pass::visit;

  /// LLVM keeps an allocation in registers best if it is read in the pieces in which it was written.
  static Expr part_of(const Expr& value, int first, int lanes) {
    const auto* load = value.as<Load>();
    const auto* ramp = load != nullptr ? load->index.as<Ramp>() : nullptr;
    if (ramp == nullptr || !is_const_one(ramp->stride)) return Shuffle::make_slice(value, first, 1, lanes);
    return ir::load(load->type.with_lanes(lanes), {load->name, load->param},
                    Ramp::make(simplify(ramp->base + first), 1, lanes));
  }

  Expr visit(const VectorReduce* reduce) override {
    if (reduce->op != VectorReduce::Add || !reduce->type.is_float()) return Pass::visit(reduce);
    const int sums = reduce->type.lanes();
    const int terms = reduce->value.type().lanes() / sums;
    if (sums == 1) {
      matched();
      const Expr sum = halved(reduce->value, 1);
      return sum.type().is_scalar() ? sum : VectorReduce::make(reduce->op, sum, 1);
    }
    // Sums of products are left for a dot-product instruction.
    if (!std::has_single_bit<unsigned>(sums * terms) || reduce->value.as<Mul>() != nullptr)
      return Pass::visit(reduce);
    matched();
    const int group = std::min(kLaneBytes / reduce->type.bytes(), terms);
    std::vector<Expr> totals;
    for (int first = 0; first < sums; first += group) {
      std::vector<Expr> vectors;
      for (int i = first; i < std::min(first + group, sums); ++i)
        vectors.push_back(part_of(reduce->value, i * terms, terms));
      totals.push_back(totals_of(vectors, group));
    }
    return common_subexpression_elimination(Shuffle::make_concat(totals));
  }
};

}  // namespace

void add_lanes_in_halves(LoweredKernel& kernel, Match match) { AddLanesInHalves().run(kernel, match); }

}  // namespace tilewright::gen
