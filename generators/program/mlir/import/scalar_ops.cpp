// The arith, math, affine and cf operations.
#include <fmt/core.h>

#include <algorithm>

#include "program/mlir/import/importer.h"
#include "program/mlir/text/formulas.h"

namespace tilewright::gen::mlir {

Value Importer::constant(const Operation& op) {
  const Offset at = attribute(op, "value");
  if (!constants_.contains(at)) {
    Literal literal = read_literal(file_, at);
    constants_[at] = {builder_.constant(site(op), literal.type, std::move(literal.bytes), literal.is_splat),
                      literal.type};
  }
  return constants_[at].first;
}

Scalar Importer::scalar_body(const Operation& op, const std::vector<Scalar>& operands, Element type) {
  if (const Formula* formula = formula_named(op.name)) {
    const auto fits = [&](Scalar operand) {
      return operand->type == operands[0]->type && is_float(operand->type) == formula->takes_floats;
    };
    if (operands.size() != formula->arity || !std::ranges::all_of(operands, fits)) {
      fail(op.at, fmt::format("{} takes {} {} of one type", op.name, formula->arity,
                              formula->takes_floats ? "floats" : "integers"));
    }
    return formula->spell(scalars_, operands);
  }
  const ScalarOp kind = *scalar_op_named(op.name);
  const Site where = unnamed_site(op);
  if (info_of(kind).signature != Signature::comparison) return builder_.apply(where, kind, operands, type);
  builder_.verifier().require_operands(where, kind, operands, type);
  const std::span<const std::string_view> names = predicate_names(kind);
  Scanner in = file_.resolve(attribute(op, "predicate"));
  const Offset at = in.here();
  const bool is_named = in.peek() == '"' || !in.peek_word().empty();
  const std::int64_t predicate = is_named ? std::ranges::find(names, in.key()) - names.begin() : in.integer();
  if (predicate < 0 || predicate >= std::ssize(names))
    fail(at, fmt::format("{} has no such predicate", op.name));
  if (kind == ScalarOp::cmpi)
    return builder_.compare(where, static_cast<IntPredicate>(predicate), operands[0], operands[1]);
  return builder_.compare(where, static_cast<FloatPredicate>(predicate), operands[0], operands[1]);
}

Value Importer::scalar_operation(const Operation& op) {
  if (const std::optional<Offset> at = op.attribute("roundingmode")) {
    Scanner mode = file_.resolve(*at);
    if (mode.peek() != '0' && mode.peek_word() != "to_nearest_even")
      mode.fail("only to_nearest_even is supported");
  }
  const StaticType& type = result_type(op);
  std::vector<Scalar> arguments;
  if (!type.is_tensor) {
    for (const Use& use : op.groups[0]) arguments.push_back(scalar(use));
    return {nullptr, scalar_body(op, arguments, type.element)};
  }
  // On tensors the operation is a map.
  LoopNest nest{.site = site(op), .is_reduction = std::vector(type.extents.size(), false)};
  for (const Use& use : op.groups[0]) {
    const Value value = look_up(use).value;
    arguments.push_back(value.scalar ? value.scalar
                                     : scalars_.input(nest.operands.size(), value.tensor->type));
    if (value.tensor)
      nest.operands.push_back({value.tensor, accesses_of(identity_dims(type.extents.size()))});
  }
  if (nest.operands.empty()) fail(op.at, "a tensor result needs tensor operands");
  nest.bodies = {scalar_body(op, arguments, type.element)};
  nest.operands.push_back(nest.operands[0]);  // gives the result its shape
  return {builder_.loop_nest(nest)[0], nullptr};
}

Scalar Importer::affine(const Operation& op) {
  using Kind = AffineTerm::Kind;
  const AffineMap map = read_affine_map(file_, attribute(op, "map"));
  const std::vector<Scalar> values = indices(operands(op, map.dimensions + map.symbols));
  if (map.results.empty() || (op.name == "affine.apply" && map.results.size() != 1)) {
    fail(op.at, fmt::format("the map of {} cannot have {} results", op.name, map.results.size()));
  }
  const auto combine = [&](Kind kind, Scalar a, Scalar b) {
    if (kind == Kind::add) return scalars_.add(a, b);
    if (kind == Kind::sub) return scalars_.sub(a, b);
    if (kind == Kind::mul) return scalars_.mul(a, b);
    const ScalarOp division = kind == Kind::ceildiv ? ScalarOp::ceildivsi : ScalarOp::floordivsi;
    const Scalar quotient = builder_.apply(unnamed_site(op), division, {a, b});
    return kind == Kind::mod ? scalars_.sub(a, scalars_.mul(quotient, b)) : quotient;
  };
  Scalar result = nullptr;
  for (const std::vector<AffineTerm>& terms : map.results) {
    std::vector<Scalar> stack;
    for (const AffineTerm& term : terms) {
      if (term.kind == Kind::constant || term.kind == Kind::operand) {
        stack.push_back(term.kind == Kind::constant ? scalars_.size(term.value) : values[term.value]);
        continue;
      }
      const Scalar right = stack.back();
      stack.pop_back();
      stack.back() = combine(term.kind, stack.back(), right);
    }
    result = result ? scalars_.binary(op.name == "affine.min" ? ScalarOp::minsi : ScalarOp::maxsi, result,
                                      stack[0])
                    : stack[0];
  }
  return result;
}

Scalar Importer::loop_index(const Operation& op) {
  const std::int64_t loop = file_.resolve(attribute(op, "dim")).integer();
  if (loop < 0 || loop >= static_cast<std::int64_t>(frames_.back().loops)) {
    fail(op.at, fmt::format("linalg.index: no enclosing linalg.generic has a loop {}", loop));
  }
  return scalars_.index(loop);
}

void Importer::assertion(const Operation& op) {
  const Scalar condition = scalar(operands(op, 1)[0]);
  if (condition->type != Element::i1) fail(op.at, "cf.assert takes an i1");
  std::string message = unescape(file_.resolve(attribute(op, "msg")).string());
  if (!condition->varies()) return builder_.assertion(Location{op.at}, condition, std::move(message));
  if (frames_.back().enclosing->family != Family::structured) {
    fail(op.at,
         fmt::format("cf.assert on the indices of {} is not supported", frames_.back().enclosing->name));
  }
  assertions_.push_back({Check::Kind::assertion, Location{op.at}, condition, std::move(message)});
}

}  // namespace tilewright::gen::mlir
