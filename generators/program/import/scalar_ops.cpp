// The arith, math, affine and cf operations.
#include <fmt/core.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/import/importer.h"

namespace tilewright::gen {
namespace {

bool is_valid_cast(ScalarOp op, Element from, Element to) {
  using enum ScalarOp;
  const auto is_integer = [](Element type) { return !is_float(type) && type != Element::index; };
  const bool both_integers = is_integer(from) && is_integer(to);
  const bool both_floats = is_float(from) && is_float(to);
  switch (op) {
    case extsi:
    case extui: return both_integers && bits_of(from) < bits_of(to);
    case trunci: return both_integers && bits_of(from) > bits_of(to);
    case index_cast:
    case index_castui: return !is_float(from) && !is_float(to) && is_integer(from) != is_integer(to);
    case sitofp:
    case uitofp: return is_integer(from) && is_float(to);
    case fptosi:
    case fptoui: return is_float(from) && is_integer(to);
    case extf: return both_floats && bits_of(from) < bits_of(to);
    case truncf: return both_floats && bits_of(from) > bits_of(to);
    default: return bits_of(from) == bits_of(to) && from != Element::index && to != Element::index;
  }
}

bool accepts(ScalarOp op, const std::vector<Scalar>& operands, Element result) {
  const Element type = operands.back()->type;
  const Signature signature = info_of(op).signature;
  if (signature == Signature::cast) return is_valid_cast(op, type, result);
  if (signature == Signature::select) return operands[0]->type == Element::i1 && operands[1]->type == type;
  return is_float(type) == (signature == Signature::floats || op == ScalarOp::cmpf) &&
         std::ranges::all_of(operands, [type](Scalar operand) { return operand->type == type; });
}

}  // namespace

Value Importer::constant(const Operation& op) {
  const Offset at = attribute(op, "value");
  if (!constants_.contains(at)) {
    Literal literal = read_literal(file_, at);
    Shape shape;
    for (const std::int64_t extent : literal.type.extents) shape.push_back(scalars_.size(extent));
    const Node node{
        node::Constant{std::make_shared<const std::string>(std::move(literal.bytes)), literal.is_splat},
        literal.type.element,
        shape,
        {},
        origin_of(op)};
    const Value value = literal.type.is_tensor ? Value{graph_.add(node), nullptr}
                                               : Value{nullptr, constant_element(scalars_, &node, 0)};
    constants_[at] = {value, literal.type};
  }
  return constants_[at].first;
}

Scalar Importer::guard(Offset at, Scalar scalar) {
  const Scalar condition = precondition(scalars_, scalar);
  if (!condition || condition->varies()) return scalar;
  Check check{Check::Kind::condition, at, condition, "division by zero"};
  if (scalar->op == ScalarOp::extract) {
    check.message = "tensor.extract: an index is out of bounds";
  } else {
    check.is_late = true;
  }
  verifier_.require(std::move(check));
  return scalar;
}

Scalar Importer::apply(const Operation& op, ScalarOp kind, const std::vector<Scalar>& operands,
                       Element type) {
  if (operands.size() != info_of(kind).arity) {
    fail(op.at, fmt::format("{} takes {} operands, not {}", op.name, info_of(kind).arity, operands.size()));
  }
  if (!accepts(kind, operands, type)) {
    std::string types;
    for (const Scalar operand : operands)
      types.append(types.empty() ? "" : ", ").append(name_of(operand->type));
    fail(op.at, fmt::format("{} cannot make {} from {}", op.name, name_of(type), types));
  }
  ScalarNode node{kind, operands.back()->type, 0, nullptr, operands};
  if (info_of(kind).signature == Signature::cast) node.type = type;
  if (info_of(kind).signature == Signature::comparison) {
    const std::span<const std::string_view> names = predicate_names(kind);
    Scanner in = file_.resolve(attribute(op, "predicate"));
    const Offset at = in.here();
    const bool is_named = in.peek() == '"' || !in.peek_word().empty();
    node.value = is_named ? std::ranges::find(names, in.key()) - names.begin() : in.integer();
    if (node.value < 0 || node.value >= std::ssize(names))
      fail(at, fmt::format("{} has no such predicate", op.name));
    node.type = Element::i1;
  }
  return guard(op.at, scalars_.make(std::move(node)));
}

Value Importer::scalar_operation(const Operation& op) {
  if (const std::optional<Offset> at = op.attribute("roundingmode")) {
    Scanner mode = file_.resolve(*at);
    if (mode.peek() != '0' && mode.peek_word() != "to_nearest_even")
      mode.fail("only to_nearest_even is supported");
  }
  const ScalarOp kind = *scalar_op_named(op.name);
  const WrittenType& type = result_type(op);
  std::vector<Scalar> arguments;
  if (!type.is_tensor) {
    for (const Use& use : op.groups[0]) arguments.push_back(scalar(use));
    return {nullptr, apply(op, kind, arguments, type.element)};
  }
  // On tensors the operation is a map.
  LoopNest nest{
      .operation = op.name, .origin = origin_of(op), .is_reduction = std::vector(type.extents.size(), false)};
  for (const Use& use : op.groups[0]) {
    const Value value = look_up(use).value;
    arguments.push_back(value.scalar ? value.scalar
                                     : scalars_.input(nest.operands.size(), value.tensor->type));
    if (value.tensor)
      nest.operands.push_back({value.tensor, accesses_of(identity_dims(type.extents.size()))});
  }
  if (nest.operands.empty()) fail(op.at, "a tensor result needs tensor operands");
  nest.bodies = {apply(op, kind, arguments, type.element)};
  nest.operands.push_back(nest.operands[0]);  // gives the result its shape
  return {build_loop_nest(graph_, verifier_, nest)[0], nullptr};
}

Scalar Importer::affine(const Operation& op) {
  using Kind = AffineTerm::Kind;
  const AffineMap map = read_affine_map(file_, attribute(op, "map"));
  std::vector<Scalar> values;
  for (const Use& use : operands(op, map.dimensions + map.symbols)) {
    values.push_back(scalar(use));
    if (values.back()->type != Element::index) fail(use.at, fmt::format("%{} must be an index", use.name));
  }
  if (map.results.empty() || (op.name == "affine.apply" && map.results.size() != 1)) {
    fail(op.at, fmt::format("the map of {} cannot have {} results", op.name, map.results.size()));
  }
  const auto combine = [&](Kind kind, Scalar a, Scalar b) {
    if (kind == Kind::add) return scalars_.add(a, b);
    if (kind == Kind::sub) return scalars_.sub(a, b);
    if (kind == Kind::mul) return scalars_.mul(a, b);
    const ScalarOp division = kind == Kind::ceildiv ? ScalarOp::ceildivsi : ScalarOp::floordivsi;
    const Scalar quotient = guard(op.at, scalars_.binary(division, a, b));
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
  Check check{Check::Kind::assertion, op.at, condition,
              unescape(file_.resolve(attribute(op, "msg")).string())};
  if (condition->varies()) {
    if (frames_.back().enclosing->name != "linalg.generic") {
      fail(op.at,
           fmt::format("cf.assert on the indices of {} is not supported", frames_.back().enclosing->name));
    }
    assertions_.push_back(std::move(check));
  } else {
    verifier_.require(std::move(check));
  }
}

}  // namespace tilewright::gen
