// The algebra of sizes: which expressions become one, and that none changes its value.
#include <gtest/gtest.h>

#include <random>

#include "program/graph/scalar.h"

namespace tilewright::gen {
namespace {

using std::int64_t;
using enum ScalarOp;
using enum IntPredicate;

class Sizes : public testing::Test {
 protected:
  Scalar n(int64_t value) { return s.size(value); }
  Scalar wide(Scalar size) { return s.convert(size, Element::i64); }
  Scalar product(const std::vector<Scalar>& factors) { return s.product(factors); }

  ScalarPool s;
  const Scalar b = s.extent(0, 0);
  const Scalar t = s.extent(0, 1);
  const Scalar past = s.extent(1, 0);
  const Scalar any = s.make({argument, Element::index, 2});
};

TEST_F(Sizes, EqualSumsAndProductsAreOneExpression) {
  EXPECT_EQ(s.add(past, t), s.add(t, past));
  EXPECT_EQ(s.sub(s.add(any, t), any), t);
  EXPECT_EQ(product({n(4), t, n(8), b}), product({b, n(32), t}));
  EXPECT_EQ(s.mul(n(3), s.add(b, t)), s.add(s.mul(t, n(3)), s.mul(n(3), b)));
  EXPECT_EQ(product({s.add(past, t), n(8), b}), product({b, n(8), s.add(t, past)}));
  EXPECT_EQ(s.mul(s.sub(b, t), past), s.mul(s.sub(t, b), s.sub(n(0), past)));
}

TEST_F(Sizes, ExactDivisionsCancel) {
  const Scalar all = s.add(past, t);
  EXPECT_EQ(s.binary(divsi, product({b, t, n(32)}), product({b, t, n(8)})), n(4));
  EXPECT_EQ(s.binary(remui, product({b, t, n(32)}), product({b, t, n(8)})), n(0));
  EXPECT_EQ(s.binary(divsi, product({b, n(4), all, n(8)}), product({all, n(8)})), s.mul(b, n(4)));
  EXPECT_EQ(s.exact_quotient(s.add(s.mul(b, past), s.mul(b, t)), b), all);
  EXPECT_EQ(s.exact_quotient(s.mul(b, n(6)), n(4)), nullptr);
  EXPECT_EQ(s.exact_quotient(b, t), nullptr);
  // The product may have wrapped.
  EXPECT_NE(s.binary(divsi, s.mul(any, n(4)), n(4)), any);
}

TEST_F(Sizes, BoundsDecideComparisons) {
  const Scalar clipped = s.binary(minsi, t, n(64));
  EXPECT_EQ(s.compare(slt, s.mul(b, s.add(past, t)), n(0)), s.truth(false));
  EXPECT_EQ(s.compare(sle, t, s.add(past, t)), s.truth(true));
  EXPECT_EQ(s.equal(clipped, n(-1)), s.truth(false));
  EXPECT_EQ(s.binary(minsi, t, n(INT64_MAX)), t);
  EXPECT_EQ(s.binary(maxsi, clipped, n(0)), clipped);
  EXPECT_EQ(s.binary(minsi, clipped, n(64)), clipped);
  EXPECT_EQ(s.binary(minsi, t, clipped), clipped);
  EXPECT_EQ(s.select(s.equal(t, n(1)), n(1), t), t);
  EXPECT_FALSE(s.compare(slt, any, n(0))->is_constant());
  EXPECT_FALSE(s.compare(slt, s.add(t, n(INT64_MAX)), n(0))->is_constant());
}

TEST_F(Sizes, CastsCancelWhereTheyLoseNothing) {
  const auto through_i32 = [&](Scalar size) {
    return s.convert(s.convert(size, Element::i32), Element::index);
  };
  EXPECT_EQ(s.convert(s.mul(wide(t), wide(b)), Element::index), s.mul(b, t));
  EXPECT_EQ(s.compare(sge, wide(t), wide(n(0))), s.truth(true));
  EXPECT_EQ(through_i32(s.binary(minsi, t, n(64))), s.binary(minsi, t, n(64)));
  EXPECT_NE(through_i32(t), t);
}

TEST_F(Sizes, ALongChainAddsFewExpressionsForEachStep) {
  constexpr std::size_t kSteps = 3000;
  Scalar size = t;
  for (std::size_t i = 0; i < kSteps; ++i) size = s.binary(i % 500 < 250 ? addi : muli, size, s.extent(i, 2));
  EXPECT_LT(size->serial, 20 * kSteps);
}

// Plain arithmetic on 64 bits, which wraps. No divisor is 0 or -1.
int64_t plainly(ScalarOp op, int64_t a, int64_t b) {
  const auto ua = static_cast<std::uint64_t>(a);
  const auto ub = static_cast<std::uint64_t>(b);
  switch (op) {
    case addi: return static_cast<int64_t>(ua + ub);
    case subi: return static_cast<int64_t>(ua - ub);
    case muli: return static_cast<int64_t>(ua * ub);
    case divsi: return a / b;
    case remsi: return a % b;
    case floordivsi: return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case ceildivsi: return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
    case divui: return static_cast<int64_t>(ua / ub);
    case remui: return static_cast<int64_t>(ua % ub);
    case minsi: return std::min(a, b);
    case maxsi: return std::max(a, b);
    case minui: return ua < ub ? a : b;
    default: return ua < ub ? b : a;
  }
}

bool plainly(IntPredicate predicate, int64_t a, int64_t b) {
  const auto ua = static_cast<std::uint64_t>(a);
  const auto ub = static_cast<std::uint64_t>(b);
  const bool answers[] = {a == b, a != b,    (a < b),  a <= b,    (a > b),
                          a >= b, (ua < ub), ua <= ub, (ua > ub), ua >= ub};
  return answers[static_cast<int>(predicate)];
}

int64_t value_of(Scalar root, std::unordered_map<Scalar, int64_t> values) {
  for (const Scalar part : post_order({&root, 1})) {
    std::vector<int64_t> x;
    for (const Scalar operand : part->operands) x.push_back(values.at(operand));
    int64_t& value = values[part];
    if (part->is_constant()) {
      value = part->value;
    } else if (x.size() == 1) {
      value = part->type == Element::i32 ? static_cast<std::int32_t>(x[0]) : x[0];
    } else if (x.size() == 2) {
      value = part->op == cmpi ? plainly(static_cast<IntPredicate>(part->value), x[0], x[1])
                               : plainly(part->op, x[0], x[1]);
    } else if (x.size() == 3) {
      value = x[0] != 0 ? x[1] : x[2];
    }
    EXPECT_TRUE(part->bounds.least <= value && value <= part->bounds.most);
  }
  return values.at(root);
}

TEST_F(Sizes, RandomExpressionsKeepTheirValues) {
  constexpr ScalarOp kOps[] = {addi,  addi,  subi,  subi,       muli,      muli,   muli,
                               divsi, divsi, remsi, floordivsi, ceildivsi, divui,  remui,
                               minsi, maxsi, minui, maxui,      select,    select, trunci};
  constexpr int64_t kEdges[] = {0,         1,        -1, 2, 4, -6, 8, 64, int64_t{1} << 31, int64_t{1} << 61,
                                INT64_MAX, INT64_MIN};
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
    std::unordered_map<Scalar, int64_t> leaves = {{any, one_of(kEdges)}};
    std::vector<std::pair<Scalar, int64_t>> made = {{any, leaves[any]}};
    for (const Scalar leaf : {b, t, past}) {
      made.emplace_back(leaf, leaves[leaf] = one_of(std::array{0, 1, 2, 3, 8, 255}));
      const int64_t number = one_of(kEdges);
      made.emplace_back(n(number), number);
    }
    for (int step = 0; step < 40; ++step) {
      const ScalarOp op = one_of(kOps);
      const Element type = random() % 3 == 0 ? Element::i64 : Element::index;
      const auto operand = [&] {
        const auto [scalar, value] = one_of(made);
        return std::pair{s.convert(scalar, type), value};
      };
      const auto [x, x_value] = operand();
      const auto [y, y_value] = operand();
      if (is_division(op) && (y_value == 0 || y_value == -1)) continue;
      std::pair<Scalar, int64_t> result;
      if (op == select) {
        const auto predicate = static_cast<IntPredicate>(random() % 10);
        const auto [z, z_value] = random() % 2 == 0 ? std::pair{y, y_value} : operand();
        result = {s.select(s.compare(predicate, x, y), x, z),
                  plainly(predicate, x_value, y_value) ? x_value : z_value};
      } else if (op == trunci) {
        result = {s.convert(s.convert(x, Element::i32), type), static_cast<std::int32_t>(x_value)};
      } else {
        result = {s.binary(op, x, y), plainly(op, x_value, y_value)};
      }
      ASSERT_EQ(value_of(result.first, leaves), result.second) << "seed " << seed << ", step " << step;
      made.push_back(result);
    }
  }
}

}  // namespace
}  // namespace tilewright::gen
