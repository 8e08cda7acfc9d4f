// The cheaper arithmetic of models, against the same formulas in doubles. docs/programs.md has the bounds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "program/codegen/executable.h"
#include "program/graph/builder.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

using enum ScalarOp;  // hides the C library's functions of the same names
using testing::Contains;
using testing::IsNan;
using testing::Not;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// A scalar with operators, so that a formula reads as one.
struct Term {
  Term constant(double value) const {
    return {pool, pool->constant(Element::f32, std::bit_cast<std::int32_t>(static_cast<float>(value)))};
  }
  Term to(ScalarOp op, Element type = Element::f32) const { return {pool, pool->unary(op, scalar, type)}; }
  Term with(ScalarOp op, Term other) const { return {pool, pool->binary(op, scalar, other.scalar)}; }
  Term with(ScalarOp op, double other) const { return with(op, constant(other)); }
  Term quick(ScalarOp op, Term other) const { return {pool, pool->quick(op, {scalar, other.scalar})}; }
  Term compare(FloatPredicate predicate, Term other) const {
    return {pool,
            pool->make({cmpf, Element::i1, static_cast<int>(predicate), nullptr, {scalar, other.scalar}})};
  }
  Term choose(Term a, Term b) const { return {pool, pool->select(scalar, a.scalar, b.scalar)}; }
  Term operator+(auto other) const { return with(addf, other); }
  Term operator-(auto other) const { return with(subf, other); }
  Term operator*(auto other) const { return with(mulf, other); }
  Term operator/(auto other) const { return with(divf, other); }

  ScalarPool* pool;
  Scalar scalar;
};

// Of an element, and of a value that is the same for all elements.
using Formula = Term (*)(Term x, Term same);

struct NoPlaces : LocationTable {
  const std::string& path() const override { return name; }
  std::string_view contents() const override { return {}; }
  std::string position(Location) const override { return name; }
  std::string name = "model";
};

Graph model_of(Formula formula) {
  GraphBuilder b(std::make_shared<NoPlaces>(), "model", {});
  const Tensor x = b.parameter({{}, "x"}, {Element::f32, true, {StaticType::kDynamic}}).tensor;
  const Tensor same = b.parameter({{}, "same"}, {Element::f32, true, {}}).tensor;
  b.result({b.map({}, {{x, {0}}, {same, {}}}, [&](const std::vector<Scalar>& elements) {
    return formula({&b.scalars(), elements[0]}, {&b.scalars(), elements[1]}).scalar;
  })});
  b.graph().is_model = true;
  return std::move(b).finish();
}

std::vector<ScalarOp> operations_of(Formula formula) {
  Graph graph = model_of(formula);
  const Rewrite rules[] = {{0, "", approximate_functions}};
  Rewriter(graph, rules).run();
  std::vector<ScalarOp> operations;
  for (const Scalar part : post_order(element_scalars(*graph.results[0].value.tensor))) {
    if (!part->operands.empty()) operations.push_back(part->op);
  }
  return operations;
}

std::vector<float> sweep(double from, double to) {
  constexpr int kSteps = 200'000;
  std::vector<float> values;
  for (int i = 0; i <= kSteps; ++i) values.push_back(static_cast<float>(from + (to - from) * i / kSteps));
  return values;
}

// The parameter says whether to use the CPU's best instruction set. The baseline of x86 has no fused
// multiply-add.
class Approximations : public testing::TestWithParam<bool> {
 protected:
  static std::vector<float> run(Formula formula, const std::vector<float>& x, float same = 1) {
    Program program(model_of(formula));
    const auto size = static_cast<std::int64_t>(x.size());
    const auto view = [&](const float* data, int rank) {
      return tilewright_view{data, static_cast<int>(ElementType::f32), rank, &size, nullptr};
    };
    const std::vector arguments = {view(x.data(), 1), view(&same, 0)};
    std::vector<float> out(x.size());
    Executable(program, {}, arguments, GetParam() ? host_machine() : machines_of(host_target()).front())
        .run(arguments, std::vector{view(out.data(), 1)});
    return out;
  }

  // Also checks that NaN stays NaN.
  static void expect_near(Formula formula, std::vector<float> x, double (*wanted)(double),
                          double (*bound)(double)) {
    x.push_back(kNan);
    const std::vector<float> got = run(formula, x);
    EXPECT_THAT(got.back(), IsNan());
    for (std::size_t i = 0; i + 1 < x.size(); ++i) ASSERT_NEAR(got[i], wanted(x[i]), bound(x[i])) << x[i];
  }
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double activation_bound(double x) { return 3e-7 * std::max(x, 1.0); }
// In units of 2^-23 of the result, which are up to two units in its last place.
double exp_bound(double x, double result) { return (2 + std::abs(x) / 2) * 0x1p-23 * result + 0x1p-126; }

TEST_P(Approximations, QuickExp) {
  const Formula formula = [](Term x, Term) { return Term{x.pool, x.pool->quick(exp, {x.scalar})}; };
  for (const double from : {-2, -100})
    expect_near(formula, sweep(from, 0), std::exp, [](double x) { return exp_bound(x, std::exp(x)); });
  EXPECT_THAT(run(formula, {0, -0.0F, -88, -1e30F, -kInfinity}), testing::ElementsAre(1, 1, 0, 0, 0));
}

TEST_P(Approximations, Sigmoid) {
  const Formula formula = [](Term x, Term) { return x.constant(1) / (x.to(negf).to(exp) + 1); };
  EXPECT_THAT(operations_of(formula), testing::ElementsAre(sigmoid));
  expect_near(formula, sweep(-100, 30), logistic,
              [](double x) { return exp_bound(std::min(x, 0.0), logistic(x)); });
  EXPECT_THAT(run(formula, {0, -kInfinity, kInfinity}), testing::ElementsAre(0.5, 0, 1));
}

TEST_P(Approximations, Silu) {
  const Formula formula = [](Term x, Term) { return x / (x.constant(1) + (x * -1).to(exp)); };
  EXPECT_THAT(operations_of(formula), testing::ElementsAre(sigmoid, mulf));
  expect_near(formula, sweep(-20, 20), [](double x) { return x * logistic(x); }, activation_bound);
}

TEST_P(Approximations, GeluByErf) {
  const Formula spellings[] = {
      [](Term x, Term) { return x * ((x / std::numbers::sqrt2).to(erf) + 1) * 0.5; },
      [](Term x, Term) { return x * 0.5 * (x.constant(1) + (x * std::sqrt(0.5)).to(erf)); },
      [](Term x, Term) { return ((x.constant(std::sqrt(0.5)) * x).to(erf) * 0.5 + 0.5) * x; },
      [](Term x, Term) { return x * (((x * std::sqrt(0.5)).to(erf) + 1) / 2); }};
  for (const Formula formula : spellings) EXPECT_THAT(operations_of(formula), testing::ElementsAre(gelu));
  expect_near(
      spellings[0], sweep(-10, 10), [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); },
      activation_bound);

  const Formula short_constant = [](Term x, Term) { return x * ((x * 0.7).to(erf) + 1); };
  EXPECT_THAT(operations_of(short_constant), Not(Contains(erf)));
  expect_near(
      short_constant, sweep(-10, 10), [](double x) { return x * std::erfc(-0.7 * x); },
      [](double x) { return 3 * activation_bound(x); });
  EXPECT_THAT(operations_of([](Term x, Term same) { return same * (x.to(erf) + 1); }), Contains(erf));
}

TEST_P(Approximations, GeluByTanh) {
  static const double slope = std::sqrt(2 / std::numbers::pi);
  const Formula formula = [](Term x, Term) {
    return x * 0.5 * (((x + x.with(powf, 3) * 0.044715) * slope).to(tanh) + 1);
  };
  EXPECT_THAT(operations_of(formula), testing::UnorderedElementsAre(mulf, mulf, fma, mulf, sigmoid, mulf));
  expect_near(
      formula, sweep(-10, 10),
      [](double x) { return x / 2 * (1 + std::tanh(slope * (x + 0.044715 * x * x * x))); }, activation_bound);
}

TEST_P(Approximations, DividesByMultiplyingOnlyWhereThatIsHarmless) {
  EXPECT_THAT(operations_of([](Term x, Term) { return x / 3; }), testing::ElementsAre(mulf));
  EXPECT_THAT(operations_of([](Term x, Term same) { return x / same; }), testing::ElementsAre(divf, mulf));
  EXPECT_THAT(operations_of([](Term x, Term same) { return same / x; }), testing::ElementsAre(divf));
  EXPECT_THAT(run([](Term x, Term) { return x / 0x1p-140; }, {0x1p-139F, 0}), testing::ElementsAre(2, 0));
  EXPECT_THAT(run([](Term x, Term same) { return (x / same).to(floor); }, {41, 82}, 41),
              testing::ElementsAre(1, 2));
}

TEST_P(Approximations, FusedProductsKeepNanAndInfinity) {
  const Formula cleaned = [](Term x, Term same) {
    const Term y = x * same + 1;
    return y.compare(FloatPredicate::une, y).choose(x.constant(0), y);
  };
  EXPECT_THAT(operations_of(cleaned), Contains(fma));
  EXPECT_THAT(run(cleaned, {kNan, 2, kInfinity}, 3), testing::ElementsAre(0, 7, kInfinity));

  const Formula masked = [](Term x, Term same) {
    return x * same + x.compare(FloatPredicate::olt, same).choose(x.constant(-kInfinity), x.constant(0));
  };
  EXPECT_THAT(run(masked, {1, 3}, 2), testing::ElementsAre(-kInfinity, 6));

  const Formula clipped = [](Term x, Term same) {
    return x.constant(6).quick(minimumf, x.constant(0).quick(maximumf, x.constant(1) - x * same));
  };
  // Enough elements for whole vectors and for a tail.
  for (const float y : run(clipped, std::vector(131, kNan))) ASSERT_THAT(y, IsNan());
  EXPECT_THAT(run(clipped, {kInfinity, -1, -kInfinity}, 2), testing::ElementsAre(0, 3, 6));
}

TEST_P(Approximations, QuantizingKeepsItsResults) {
  const Formula formula = [](Term x, Term scale) {
    const Term clamped = ((x / scale).to(roundeven) + -3).with(maximumf, -128).with(minimumf, 127);
    return clamped.to(fptosi, Element::i8).to(sitofp);
  };
  EXPECT_THAT(operations_of(formula), Not(Contains(roundeven)));
  constexpr float kScale = 0.37F;
  std::vector<float> x = {kInfinity, -kInfinity, 3e6F, -3e6F, -4.7e6F, 1e30F, -1e30F};
  for (int halves = -300; halves <= 300; ++halves) {
    const float near_tie = static_cast<float>(halves) / 2 * kScale;
    x.insert(x.end(), {std::nextafter(near_tie, -kInfinity), near_tie, std::nextafter(near_tie, kInfinity)});
  }
  const std::vector<float> got = run(formula, x, kScale);
  for (std::size_t i = 0; i < x.size(); ++i)
    ASSERT_EQ(got[i], std::clamp(std::nearbyint(x[i] / kScale) - 3, -128.0F, 127.0F)) << x[i];
}

INSTANTIATE_TEST_SUITE_P(OnBestAndBaseline, Approximations, testing::Bool());

}  // namespace
}  // namespace tilewright::gen
