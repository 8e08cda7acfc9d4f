// Cheaper arithmetic for the f32 bodies of a model, whose format does not say how each step rounds.
//
// Activations are found by algebra, and not by their usual constants. So any spelling of one is found, and a
// constant that an exporter has cut short keeps its effect.
#include <algorithm>

#include <cmath>
#include <numbers>
#include <unordered_set>

#include "program/rewrite/products.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

using Bodies = std::vector<Scalar>;

// Rebuilds the bodies bottom up. `change` gets each part as it was and as it is with its new operands, and
// returns what replaces it, or null.
void change_parts(ScalarPool& scalars, Bodies& bodies, const std::function<Scalar(Scalar, Scalar)>& change) {
  std::unordered_map<Scalar, Scalar> changed;
  for (const Scalar old : post_order(bodies)) {
    ScalarNode copy = *old;
    for (Scalar& operand : copy.operands) operand = changed.at(operand);
    const Scalar part = scalars.make(std::move(copy));
    const Scalar replacement = change(old, part);
    changed[old] = replacement ? replacement : part;
  }
  for (Scalar& body : bodies) body = changed.at(body);
}

// scale * (1 + f(operand))
struct OnePlus {
  double scale;
  Scalar operand;
};

std::optional<OnePlus> as_one_plus(Scalar sum, ScalarOp f) {
  if (sum->op != ScalarOp::addf) return std::nullopt;
  for (const int side : {0, 1}) {
    const Product term = Product::of(sum->operands[1 - side]);
    if (normal_value(sum->operands[side]) == term.scale && term.factors.size() == 1 &&
        term.factors[0]->op == f)
      return OnePlus{term.scale, term.factors[0]->operands[0]};
  }
  return std::nullopt;
}

// `outside` * sigmoid(slope * x)
Scalar times_sigmoid(ScalarPool& scalars, Product outside, double slope, Scalar x) {
  Product inside = Product::of(x);
  inside.scale *= slope;
  const Scalar operand = inside.build(scalars);
  if (!operand) return nullptr;
  outside.factors.push_back(scalars.unary(ScalarOp::sigmoid, operand, Element::f32));
  return outside.build(scalars);
}

// With u = x / sqrt(2), u (1 + erf u) is sqrt(2) gelu(x).
Scalar find_gelu(ScalarPool& scalars, const Product& product) {
  for (const Scalar factor : product.factors) {
    const std::optional<OnePlus> sum = as_one_plus(factor, ScalarOp::erf);
    if (!sum) continue;
    Product inside = Product::of(sum->operand);
    Product outside = product;
    if (!outside.remove(inside) || !outside.remove({.factors = {factor}})) continue;
    inside.scale *= std::numbers::sqrt2;
    outside.scale *= 2 * sum->scale / inside.scale;
    if (const Scalar x = inside.build(scalars)) {
      outside.factors.push_back(scalars.unary(ScalarOp::gelu, x, Element::f32));
      return outside.build(scalars);
    }
  }
  return nullptr;
}

// SiLU, and GELU by tanh, come out as a product with a sigmoid.
Scalar find_function(ScalarPool& scalars, Scalar part) {
  using enum ScalarOp;
  if (part->type != Element::f32 || part->operands.size() != 2) return nullptr;
  const Scalar a = part->operands[0];
  const Scalar b = part->operands[1];
  if (part->op == powf && normal_value(b) == 2) return scalars.mul(a, a);
  if (part->op == powf && normal_value(b) == 3) return scalars.mul(scalars.mul(a, a), a);
  // 1 + tanh u is 2 sigmoid(2u).
  if (const auto sum = as_one_plus(part, tanh))
    return times_sigmoid(scalars, {2 * sum->scale}, 2, sum->operand);
  if (const auto sum = part->op == divf ? as_one_plus(b, exp) : std::nullopt) {
    Product dividend = Product::of(a);
    dividend.scale /= sum->scale;
    return times_sigmoid(scalars, dividend, -1, sum->operand);
  }
  if (part->op != mulf && part->op != divf) return nullptr;
  const Product product = Product::of(part);
  if (const Scalar found = find_gelu(scalars, product)) return found;
  // The 2 that came with either function cancels GELU's half.
  const bool has_function =
      std::ranges::any_of(product.factors, [](Scalar of) { return of->op == sigmoid || of->op == gelu; });
  return part->op == mulf && has_function && product.constants > 1 ? product.build(scalars) : nullptr;
}

// Adding this to an f32 of less than 2^22 rounds it, and leaves the whole number in the last bits of the sum.
constexpr double kRoundingShift = 0x1.8p23;

// Whether it is sure to be a whole number that 16 bits hold.
bool is_short_whole(Scalar part) {
  using enum ScalarOp;
  if (part->op == sitofp || part->op == uitofp) {
    const Scalar integer = part->operands[0];
    const bool is_widened = integer->op == extui || (integer->op == extsi && part->op == sitofp);
    return bits_of((is_widened ? integer->operands[0] : integer)->type) <= 16;
  }
  const std::optional<double> value = part->is(0) ? 0 : normal_value(part);
  return value && *value == std::floor(*value) && std::abs(*value) < 0x1p16;
}

// clamp(roundeven(x) + zero point), with a rounding that is exact only for a small x. The clamp hides the
// rest. Null if `part` is anything else. `bounds` has a bit for each side that has been clamped.
Scalar round_within_clamp(ScalarPool& scalars, Scalar part, int bounds) {
  using enum ScalarOp;
  constexpr int kBothBounds = 3;
  if (part->op == roundeven && bounds == kBothBounds) {
    const Scalar shift = f32_constant(scalars, kRoundingShift);
    return scalars.sub(scalars.add(part->operands[0], shift), shift);
  }
  const int bound = part->op == maximumf || part->op == maxnumf   ? 1
                    : part->op == minimumf || part->op == minnumf ? 2
                                                                  : 0;
  if (bound == 0 ? part->op != addf : (bounds & bound) != 0) return nullptr;
  for (const int side : {0, 1}) {
    ScalarNode copy = *part;
    Scalar& inner = copy.operands[side];
    if (!is_short_whole(part->operands[1 - side]) || (part->op == addf && inner->op != roundeven)) continue;
    inner = round_within_clamp(scalars, inner, bounds | bound);
    if (inner) return scalars.make(std::move(copy));
  }
  return nullptr;
}

// The results stay the same.
Scalar shorten_quantizing(ScalarPool& scalars, Scalar part) {
  using enum ScalarOp;
  if ((part->op != fptosi && part->op != fptoui) || bits_of(part->type) > 16 ||
      part->operands[0]->type != Element::f32)
    return nullptr;
  const Scalar whole = round_within_clamp(scalars, part->operands[0], 0);
  if (!whole) return nullptr;
  const Scalar shifted = scalars.add(whole, f32_constant(scalars, kRoundingShift));
  return scalars.convert(scalars.unary(bitcast, shifted, Element::i32), part->type);
}

// The parts whose last bit may decide a rounding or a comparison. 6 * (1 / 3) need not round down to 2, and a
// quantized model often divides to an exact tie. A test for NaN does not count.
std::unordered_set<Scalar> deciding_parts(const Bodies& bodies) {
  using enum ScalarOp;
  Bodies deciders;
  for (const Scalar part : post_order(bodies)) {
    const auto is_any = [part](auto... these) { return ((part->op == these) || ...); };
    if (is_any(floor, ceil, round, roundeven, fptosi, fptoui, bitcast, remf) ||
        (part->op == cmpf && part->operands[0] != part->operands[1]))
      deciders.push_back(part);
  }
  const Bodies parts = post_order(deciders);
  return {parts.begin(), parts.end()};
}

// The parts that change from one turn of a node's last loop to the next. Those include any accumulators.
std::unordered_set<Scalar> moving_parts(const Bodies& bodies, const std::vector<IndexingMap>& maps,
                                        int last) {
  std::unordered_set<Scalar> moving;
  for (const Scalar part : post_order(bodies)) {
    const bool moves =
        part->op == ScalarOp::index ? part->value == last
        : part->op == ScalarOp::input
            ? part->value >= std::ssize(maps) || position_of(maps[part->value], last) >= 0
            : std::ranges::any_of(part->operands, [&](Scalar of) { return moving.contains(of); });
    if (moves) moving.insert(part);
  }
  return moving;
}

void multiply_by_reciprocals(ScalarPool& scalars, Bodies& bodies, const std::unordered_set<Scalar>& moving) {
  const std::unordered_set<Scalar> deciding = deciding_parts(bodies);
  change_parts(scalars, bodies, [&](Scalar old, Scalar part) -> Scalar {
    if (part->op != ScalarOp::divf || part->type != Element::f32 || deciding.contains(old)) return nullptr;
    const Scalar dividend = part->operands[0];
    const Scalar divisor = part->operands[1];
    if (!moving.contains(old->operands[0]) || moving.contains(old->operands[1])) return nullptr;
    if (!divisor->is_constant())
      return scalars.mul(dividend, scalars.binary(ScalarOp::divf, f32_constant(scalars, 1), divisor));
    const std::optional<double> value = normal_value(divisor);
    return value && is_normal_f32(1 / *value) ? scalars.mul(dividend, f32_constant(scalars, 1 / *value))
                                              : nullptr;
  });
}

void fuse_products(ScalarPool& scalars, Bodies& bodies) {
  using enum ScalarOp;
  std::unordered_set<Scalar> deciding = deciding_parts(bodies);
  std::unordered_map<Scalar, int> uses;
  for (const Scalar body : bodies) ++uses[body];
  for (const Scalar part : post_order(bodies)) {
    for (const Scalar operand : part->operands) ++uses[operand];
    // A softmax takes off the largest of the rounded scores. One that is not rounded could be above that.
    if (part->op == exp && part->value == kQuick) deciding.insert(part->operands[0]);
  }
  change_parts(scalars, bodies, [&](Scalar old, Scalar part) -> Scalar {
    if ((part->op != addf && part->op != subf) || part->type != Element::f32 || deciding.contains(old))
      return nullptr;
    for (const int side : {0, 1}) {
      const Scalar product = part->operands[side];
      if (product->op != mulf || uses[old->operands[side]] > 1) continue;
      Bodies operands = {product->operands[0], product->operands[1], part->operands[1 - side]};
      Scalar& subtracted = operands[side == 0 ? 2 : 1];
      if (part->op == subf) subtracted = scalars.unary(negf, subtracted, Element::f32);
      return scalars.quick(fma, std::move(operands));
    }
    return nullptr;
  });
}

}  // namespace

Tensor approximate_functions(Rewriter& rewriter, const Node& node) {
  const auto* map = node.as<node::Map>();
  const auto* reduce = node.as<node::Reduce>();
  if (!map && !reduce) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  Bodies bodies = element_scalars(node);
  change_parts(scalars, bodies, [&](Scalar, Scalar part) { return find_function(scalars, part); });
  change_parts(scalars, bodies, [&](Scalar, Scalar part) { return shorten_quantizing(scalars, part); });
  const int last_loop = static_cast<int>(map ? node.rank() : reduce->loops.size()) - 1;
  multiply_by_reciprocals(scalars, bodies, moving_parts(bodies, map ? map->maps : reduce->maps, last_loop));
  fuse_products(scalars, bodies);
  if (bodies == element_scalars(node)) return nullptr;
  Node changed = node;
  auto next = bodies.begin();
  for_each_element_scalar(changed, [&](Scalar& body) { body = *next++; });
  return rewriter.add(std::move(changed));
}

}  // namespace tilewright::gen
