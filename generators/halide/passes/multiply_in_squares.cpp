// Two vectors of sums that lie above one another are stored as two squares:
//
//   a0 a1 a2 a3        a0 a1 b0 b1
//   b0 b1 b2 b3   ->   a2 a3 b2 b3
//
// An update of both is then one instruction for each square. Every other access shuffles, and LLVM merges
// those of the two rows.
#include <map>

#include "halide/arm_instructions.h"
#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class MultiplyInSquares : public ir::Pass {
 public:
  MultiplyInSquares(const std::string& sums, int rows, int columns)
      : Pass("multiply_in_squares", "sum of eight products of bytes in " + sums),
        sums_{sums},
        rows_(rows),
        columns_(columns) {}

 private:
  using Pass::visit;

  static constexpr int kLanes = 4;

  struct Factors {
    Expr row;      // one run of kSquareDepth bytes
    Expr columns;  // a run for each lane
  };

  /// Of a vector of sums. Its two squares are where the upper and the lower row would be.
  struct Place {
    int upper;
    int lower;
    bool is_lower;
    bool is_alone;  // in the last of an odd number of rows
  };

  /// An upper row's factor is used in its lower row's statement, where its own variables may be out of scope.
  Stmt rewrite(const Stmt& body) override {
    Stmt squared = mutate(ir::with_indices_spelt_out(body));
    if (!upper_rows_.empty()) fail("an update of only the upper row of a square");
    return squared;
  }

  Place place_of(const Expr& index) const {
    const auto* ramp = index.as<Ramp>();
    const auto first = ramp != nullptr ? as_const_int(ramp->base) : std::nullopt;
    if (!first || ramp->lanes != kLanes || !is_const_one(ramp->stride) || *first % kLanes != 0)
      fail("an access to " + sums_.name + " that is not a whole vector");
    const int row = static_cast<int>(*first) / columns_;
    const int upper = static_cast<int>(*first) - row % 2 * columns_;
    return {upper, upper + columns_, row % 2 == 1, (row | 1) == rows_};
  }

  Expr stored(int at) const { return ir::load(Int(32, kLanes), sums_, Ramp::make(at, 1, kLanes)); }
  Stmt store(int at, const Expr& value) const { return ir::store(sums_, Ramp::make(at, 1, kLanes), value); }

  /// The run of which `factor` is a copy for each lane, if there is one.
  static Expr repeated_run(const Expr& factor) {
    if (const auto* copies = factor.as<Broadcast>())
      return copies->value.type().lanes() == kSquareDepth ? copies->value : Expr();
    const auto* shuffle = factor.as<Shuffle>();
    if (shuffle == nullptr || shuffle->vectors[0].type().lanes() != kSquareDepth) return {};
    for (int lane = 0; lane < kLanes * kSquareDepth; ++lane) {
      const int from = shuffle->indices[lane];
      if (from % kSquareDepth != lane % kSquareDepth ||
          !equal(shuffle->vectors[from / kSquareDepth], shuffle->vectors[0]))
        return {};
    }
    return shuffle->vectors[0];
  }

  /// Of a store that adds a product to what is there, and does nothing else.
  std::optional<Factors> factors_of(const Store* update) const {
    const Expr value = substitute_in_all_lets(update->value);
    const auto* sum = value.as<Add>();
    if (sum == nullptr) return std::nullopt;
    const bool is_first = sum->a.as<VectorReduce>() != nullptr;
    const auto* dot = (is_first ? sum->a : sum->b).as<VectorReduce>();
    const auto* before = (is_first ? sum->b : sum->a).as<Load>();
    if (dot == nullptr || dot->op != VectorReduce::Add || before == nullptr || before->name != sums_.name ||
        !equal(before->index, update->index))
      return std::nullopt;
    const auto* widened = dot->value.as<Cast>();
    const Call* product =
        Call::as_intrinsic(widened != nullptr ? widened->value : dot->value, {Call::widening_mul});
    if (product == nullptr) return std::nullopt;
    const Type bytes = Int(8, kLanes * kSquareDepth);
    for (const int side : {0, 1}) {
      const Expr& row = product->args[side];
      const Expr& columns = product->args[1 - side];
      if (row.type() == bytes && columns.type() == bytes && repeated_run(row).defined())
        return Factors{repeated_run(row), columns};
    }
    return std::nullopt;
  }

  Stmt multiply(const Place& place, const Factors& factors) {
    const auto square = [&](const Expr& sums, const Expr& upper, const Expr& lower, int half) {
      return square_product(
          sums, Shuffle::make_concat({upper, lower}),
          Shuffle::make_slice(factors.columns, half * 2 * kSquareDepth, 1, 2 * kSquareDepth));
    };
    if (place.is_alone) {
      // Each half of the vector is one row of a square, whose other row gets nothing.
      const Expr nothing = make_zero(factors.row.type());
      const Expr left = square(stored(place.upper), factors.row, nothing, 0);
      return store(place.upper, square(left, nothing, factors.row, 1));
    }
    if (!place.is_lower) {
      if (!upper_rows_.emplace(place.upper, factors).second) fail("two updates in a row of an upper row");
      return Evaluate::make(0);
    }
    const auto upper = upper_rows_.extract(place.upper);
    if (upper.empty() || !equal(upper.mapped().columns, factors.columns))
      fail("two rows of a square that have different columns");
    return Block::make(store(place.upper, square(stored(place.upper), upper.mapped().row, factors.row, 0)),
                       store(place.lower, square(stored(place.lower), upper.mapped().row, factors.row, 1)));
  }

  Expr visit(const Load* load) override {
    if (load->name != sums_.name) return Pass::visit(load);
    const Place place = place_of(load->index);
    if (place.is_alone) return load;
    return Shuffle::make({stored(place.upper), stored(place.lower)},
                         place.is_lower ? std::vector{2, 3, 6, 7} : std::vector{0, 1, 4, 5});
  }

  Stmt visit(const Store* other) override {
    if (other->name != sums_.name) return Pass::visit(other);
    const Place place = place_of(other->index);
    if (const std::optional<Factors> factors = factors_of(other)) {
      matched();
      return multiply(place, *factors);
    }
    if (place.is_alone) return Pass::visit(other);
    const std::string name = unique_name("row");
    const auto insert = [&](int at, int first) {
      return store(at, Shuffle::make({stored(at), Variable::make(other->value.type(), name)},
                                     place.is_lower ? std::vector{0, 1, first, first + 1}
                                                    : std::vector{first, first + 1, 2, 3}));
    };
    return LetStmt::make(name, mutate(other->value),
                         Block::make(insert(place.upper, kLanes), insert(place.lower, kLanes + 2)));
  }

  ir::Memory sums_;
  int rows_;
  int columns_;
  std::map<int, Factors> upper_rows_;  // that wait for their lower rows, by place
};

}  // namespace

void multiply_in_squares(LoweredKernel& kernel, const Func& sums, int rows, int columns, Match match) {
  MultiplyInSquares(sums.name(), rows, columns).run(kernel, match);
}

}  // namespace tilewright::gen
