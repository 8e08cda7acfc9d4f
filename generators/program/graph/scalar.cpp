#include "program/graph/scalar.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "program/graph/graph.h"
#include "program/graph/sizes.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

using detail::IntegerOp;

SizeOperation size_comparison(IntPredicate predicate, int bits) {
  using enum IntPredicate;
  if (predicate == eq || predicate == ne) return {IntegerOp::equal, bits, false, predicate == ne};
  const auto is_any = [predicate](auto... these) { return ((predicate == these) || ...); };
  return {predicate >= ult ? IntegerOp::less_unsigned : IntegerOp::less, bits, is_any(sgt, sle, ugt, ule),
          is_any(sle, sge, ule, uge)};
}

// x + 0, x * 1 and their kind. Null if none applies.
Scalar fold_identity(const ScalarNode& node) {
  using enum ScalarOp;
  if (node.operands.size() != 2) return nullptr;
  const Scalar a = node.operands[0];
  const Scalar b = node.operands[1];
  const auto neutral = [&](std::int64_t unit) { return a->is(unit) ? b : b->is(unit) ? a : nullptr; };
  const auto absorbing = [&](std::int64_t zero) { return a->is(zero) ? a : b->is(zero) ? b : nullptr; };
  switch (node.op) {
    case addi: return neutral(0);
    case subi: return b->is(0) ? a : nullptr;
    case muli: return absorbing(0) ? absorbing(0) : neutral(1);
    case andi: return absorbing(0) ? absorbing(0) : neutral(-1);
    case ori: return absorbing(-1) ? absorbing(-1) : neutral(0);
    case divsi:
    case divui:
    case ceildivsi:
    case ceildivui:
    case floordivsi: return b->is(1) ? a : nullptr;
    default: return nullptr;
  }
}

}  // namespace

std::optional<SizeOperation> size_operation(const ScalarNode& node) {
  if (node.operands.empty()) return std::nullopt;
  const int bits = bits_of(node.operands[0]->type);
  if (node.op == ScalarOp::cmpi) return size_comparison(static_cast<IntPredicate>(node.value), bits);
  const ScalarOpInfo& info = info_of(node.op);
  if (!info.on_sizes) return std::nullopt;
  // Every cast that adds no bits only keeps the low ones.
  const bool adds_zeros = info.on_sizes == IntegerOp::zero_extend && bits < bits_of(node.type);
  if (info.signature == Signature::cast && !adds_zeros)
    return SizeOperation{IntegerOp::wrap, bits_of(node.type)};
  return SizeOperation{*info.on_sizes, bits};
}

std::vector<Scalar> post_order(std::span<const Scalar> roots, const std::function<bool(Scalar)>& skip) {
  std::vector<Scalar> order;
  std::unordered_set<Scalar> seen;
  std::vector<std::pair<Scalar, std::size_t>> stack;  // an expression and its next operand
  const auto enter = [&](Scalar node) {
    if (!(skip && skip(node)) && seen.insert(node).second) stack.emplace_back(node, 0);
  };
  for (const Scalar root : roots) {
    enter(root);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (next < node->operands.size()) {
        enter(node->operands[next++]);
      } else {
        order.push_back(node);
        stack.pop_back();
      }
    }
  }
  return order;
}

std::size_t ScalarPool::Hash::operator()(Scalar node) const {
  std::uint64_t hash = static_cast<std::uint64_t>(node->op) * 16 + static_cast<std::uint64_t>(node->type);
  const auto mix = [&hash](std::uint64_t word) { hash = (hash ^ word ^ (hash >> 29)) * 0x9E3779B97F4A7C15; };
  mix(0);
  mix(static_cast<std::uint64_t>(node->value));
  mix(reinterpret_cast<std::uintptr_t>(node->tensor));
  for (const Scalar operand : node->operands) mix(reinterpret_cast<std::uintptr_t>(operand));
  return hash;
}

bool ScalarPool::Same::operator()(Scalar a, Scalar b) const {
  return a->op == b->op && a->type == b->type && a->value == b->value && a->tensor == b->tensor &&
         a->operands == b->operands;
}

Scalar ScalarPool::fold(const ScalarNode& node) {
  if (node.op == ScalarOp::select) {
    const Scalar condition = node.operands[0];
    if (condition->is_constant()) return node.operands[condition->is(0) ? 2 : 1];
    // A condition that varies may hold a check that has not been collected yet.
    if (node.operands[1] == node.operands[2] && !condition->varies()) return node.operands[1];
    return fold_size(*this, node);
  }
  // These three are newer than MLIR 22, so they become operations that it reads. Our minnumf and maxnumf
  // order the zeros already.
  if (node.op == ScalarOp::convertf) return convert(node.operands[0], node.type);
  if (node.op == ScalarOp::minimumnumf) return binary(ScalarOp::minnumf, node.operands[0], node.operands[1]);
  if (node.op == ScalarOp::maximumnumf) return binary(ScalarOp::maxnumf, node.operands[0], node.operands[1]);
  const std::optional<SizeOperation> operation = size_operation(node);
  if (!operation) return nullptr;
  const Scalar a = node.operands.front();
  const Scalar b = node.operands.back();
  // A division by zero stays, for the check that reports it.
  if (is_division(node.op) && b->is(0)) return nullptr;
  // Comparing a value with itself gives what comparing any constant with itself does.
  if ((a->is_constant() && b->is_constant()) || (node.op == ScalarOp::cmpi && a == b)) {
    const std::int64_t result = detail::evaluate(
        operation->op, operation->bits, (operation->swaps ? b : a)->value, (operation->swaps ? a : b)->value);
    return constant(node.type, operation->inverts ? ~result : result);
  }
  const Scalar simpler = fold_identity(node);
  return simpler ? simpler : fold_size(*this, node);
}

Scalar ScalarPool::make(ScalarNode node) {
  const Scalar folded = fold(node);
  return folded ? folded : intern(std::move(node));
}

Scalar ScalarPool::intern(ScalarNode node) {
  if (const auto found = interned_.find(&node); found != interned_.end()) return *found;
  node.uses_input = node.op == ScalarOp::input;
  node.uses_index = node.op == ScalarOp::index;
  node.reads_tensor = node.op == ScalarOp::extract;
  node.is_size = node.op <= ScalarOp::counter || node.op == ScalarOp::select || size_operation(node) ||
                 (node.op == ScalarOp::extract && node.tensor->as<node::Argument>());
  for (const Scalar operand : node.operands) {
    node.is_size &= operand->is_size;
    node.uses_input |= operand->uses_input;
    node.uses_index |= operand->uses_index;
    node.reads_tensor |= operand->reads_tensor;
  }
  node.bounds = bounds_of(node);
  node.serial = nodes_.size();
  return *interned_.insert(&nodes_.emplace_back(std::move(node))).first;
}

Scalar ScalarPool::constant(Element type, std::int64_t bits) {
  return make(
      {ScalarOp::constant, type, detail::sign_extend(static_cast<std::uint64_t>(bits), bits_of(type))});
}

Scalar ScalarPool::extent(std::size_t argument, std::size_t dimension) {
  return make(
      {ScalarOp::extent, Element::index, static_cast<std::int64_t>(argument * kMaxTensorRank + dimension)});
}

Scalar ScalarPool::input(std::size_t number, Element type) {
  return make({ScalarOp::input, type, static_cast<std::int64_t>(number)});
}

Scalar ScalarPool::index(std::size_t dimension) {
  return make({ScalarOp::index, Element::index, static_cast<std::int64_t>(dimension)});
}

Scalar ScalarPool::compare(IntPredicate predicate, Scalar a, Scalar b) {
  return make({ScalarOp::cmpi, Element::i1, static_cast<std::int64_t>(predicate), nullptr, {a, b}});
}

Scalar ScalarPool::select(Scalar condition, Scalar a, Scalar b) {
  return make({ScalarOp::select, a->type, 0, nullptr, {condition, a, b}});
}

Scalar ScalarPool::product(std::span<const Scalar> sizes) {
  Scalar result = size(1);
  for (const Scalar factor : sizes) result = mul(result, factor);
  return result;
}

Scalar ScalarPool::convert(Scalar value, Element type, bool is_unsigned) {
  using enum ScalarOp;
  const Element from = value->type;
  if (from == type) return value;
  if (from == Element::index || type == Element::index) {
    if (is_float(from) || is_float(type))
      return convert(convert(value, Element::i64, is_unsigned), type, is_unsigned);
    return unary(is_unsigned ? index_castui : index_cast, value, type);
  }
  if (is_float(from) && is_float(type)) {
    // Neither 16-bit format holds the other.
    if (bits_of(from) == bits_of(type)) return convert(convert(value, Element::f32), type);
    return unary(bits_of(from) < bits_of(type) ? extf : truncf, value, type);
  }
  if (is_float(type)) return unary(is_unsigned ? uitofp : sitofp, value, type);
  if (is_float(from)) return unary(is_unsigned ? fptoui : fptosi, value, type);
  return unary(bits_of(from) > bits_of(type) ? trunci : is_unsigned ? extui : extsi, value, type);
}

Scalar ScalarPool::transform(Scalar root, const std::function<bool(Scalar)>& affected,
                             const std::function<Scalar(Scalar)>& change) {
  if (!affected(root)) return root;
  std::unordered_map<Scalar, Scalar> rebuilt;
  for (const Scalar node : post_order({&root, 1}, std::not_fn(affected))) {
    ScalarNode copy = *node;
    for (Scalar& operand : copy.operands) {
      if (const auto found = rebuilt.find(operand); found != rebuilt.end()) operand = found->second;
    }
    const Scalar made = make(std::move(copy));
    // A fold may give back an operand, which has been changed already.
    rebuilt[node] = made->op == node->op ? change(made) : made;
  }
  return rebuilt.at(root);
}

Scalar ScalarPool::substitute(Scalar body, std::span<const Scalar> inputs, std::span<const Scalar> indices) {
  return transform(body, &ScalarNode::varies, [&](Scalar node) {
    if (node->op == ScalarOp::input && !inputs.empty()) return inputs[node->value];
    if (node->op == ScalarOp::index && !indices.empty()) return indices[node->value];
    return node;
  });
}

}  // namespace tilewright::gen
