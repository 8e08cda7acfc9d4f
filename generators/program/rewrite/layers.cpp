// Rewrites 12 and 13, which find a model's linear layers in what importers write for them.
#include <algorithm>
#include <ranges>
#include <utility>

#include "program/graph/patterns.h"
#include "program/rewrite/producers.h"
#include "program/rewrite/rewrites.h"
#include "rules/matmul_rules.h"

namespace tilewright::gen {
namespace {

bool has_distinct_loops(const IndexingMap& map) {
  return std::ranges::all_of(map, [&](int loop) { return std::ranges::count(map, loop) == 1; });
}

// A factor of the form extend(bytes) - zero.
struct ByteFactor {
  Indexed bytes;
  bool is_unsigned;
  Expression zero;  // the same for every k
};

class IntegerLayer {
 public:
  IntegerLayer(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter), s_(rewriter.scalars()), node_(node), op_(*node.as<node::Contraction>()) {}

  // With a and b for the bytes, and all of it wrapping at 32 bits:
  //
  //   sum (a - za)(b - zb)  =  sum ab  -  za * sum b  -  zb * (sum a - K * za)
  Tensor rewrite() {
    const std::optional<ByteFactor> lhs = factor(0);
    std::optional<ByteFactor> rhs = factor(1);
    if (!lhs || !rhs) return nullptr;
    if (rhs->is_unsigned) make_signed(*rhs);
    const Scalar za = include(lhs->zero);
    const Scalar zb = include(rhs->zero);
    Scalar correction = number(0);
    if (!za->is(0)) correction = s_.mul(za, sum_along_k(*rhs, 1));
    if (!zb->is(0)) {
      const Scalar k = s_.convert(s_.product(pick(op_.loops, roles_of(op_).k)), Element::i32);
      correction = s_.add(correction, s_.mul(zb, s_.sub(sum_along_k(*lhs, 0), s_.mul(k, za))));
    }
    node::Contraction product = op_;
    product.maps = {lhs->bytes.map, rhs->bytes.map, op_.maps[2]};
    product.lhs_unsigned = lhs->is_unsigned;
    product.rhs_unsigned = false;
    const Tensor sums = rewriter_.add({product,
                                       node_.type,
                                       node_.shape,
                                       {lhs->bytes.tensor, rhs->bytes.tensor, node_.inputs[2]},
                                       node_.origin});
    if (correction->is(0)) return sums;
    correcting_.body = s_.sub(read({sums, op_.maps[2]}), correction);
    return rewriter_.add(make_map(s_, inputs_, correcting_, node_.shape, unnamed()));
  }

 private:
  Origin unnamed() const { return {node_.origin.at}; }
  Scalar number(std::int64_t value) { return s_.constant(Element::i32, value); }
  bool is_summed(int loop) const { return position_of(op_.maps[2], loop) < 0; }

  std::optional<ByteFactor> factor(int side) {
    using enum ScalarOp;
    const Indexed operand = {node_.inputs[side], op_.maps[side]};
    if (!has_distinct_loops(operand.map)) return std::nullopt;
    if (operand.tensor->type == Element::i8)
      return ByteFactor{operand, side == 0 ? op_.lhs_unsigned : op_.rhs_unsigned, {{}, number(0)}};
    // What computes the bytes themselves stays as it is.
    const auto enters = [](const Node& map) {
      return is_plain_copy(map) || (map.type != Element::i8 && !is_float(map.type));
    };
    const auto [inputs, body] = expression_of(rewriter_, operand, enters);
    const auto extends = [](Scalar value) { return value->op == extsi || value->op == extui; };
    if (body->type != Element::i32) return std::nullopt;
    Scalar wide = body;
    Scalar zero = number(0);
    if (body->op == subi || body->op == addi) {
      const int first = body->op == addi && !extends(body->operands[0]) ? 1 : 0;
      wide = body->operands[first];
      zero = body->op == subi ? body->operands[1] : s_.sub(zero, body->operands[1 - first]);
    }
    if (!extends(wide) || wide->operands[0]->op != ScalarOp::input || wide->operands[0]->type != Element::i8)
      return std::nullopt;
    const Indexed& bytes = inputs[wide->operands[0]->value];
    const auto varies_along = [](const Indexed& of, int loop) { return position_of(of.map, loop) >= 0; };
    const std::vector<bool> in_zero = inputs_used_by(zero, inputs.size());
    for (const int loop : roles_of(op_).k) {
      if (!varies_along(bytes, loop)) return std::nullopt;
      for (const int i : identity_dims(inputs.size())) {
        if (in_zero[i] && varies_along(inputs[i], loop)) return std::nullopt;
      }
    }
    if (!has_distinct_loops(bytes.map)) return std::nullopt;
    return ByteFactor{bytes, wide->op == extui, {inputs, zero}};
  }

  // The kernels want a signed rhs. Taking 128 off both the bytes and their zero point changes no difference.
  void make_signed(ByteFactor& factor) {
    const Tensor source = factor.bytes.tensor;
    const auto* constant = source->as<node::Constant>();
    Node flipped = {
        node::Map{{identity_dims(source->rank())},
                  s_.binary(ScalarOp::xori, s_.input(0, Element::i8), s_.constant(Element::i8, -128))},
        Element::i8,
        source->shape,
        {source},
        unnamed()};
    if (constant) {
      auto bytes = std::make_shared<std::string>(*constant->bytes);
      for (char& byte : *bytes) byte = static_cast<char>(byte ^ 0x80);
      flipped = {node::Constant{std::move(bytes), constant->is_splat},
                 Element::i8,
                 source->shape,
                 {},
                 source->origin};
    }
    factor.bytes.tensor = rewriter_.add(std::move(flipped));
    factor.is_unsigned = false;
    factor.zero.body = s_.sub(factor.zero.body, number(128));
  }

  // These three add inputs to the correcting map, and give the value that it reads.

  Scalar read(const Indexed& operand) {
    inputs_.push_back(operand.tensor);
    IndexingMap& dims = correcting_.maps.emplace_back();
    for (const int loop : operand.map) dims.push_back(position_of(op_.maps[2], loop));
    return s_.input(inputs_.size() - 1, operand.tensor->type);
  }

  Scalar include(const Expression& expression) {
    std::vector<Scalar> elements;
    for (const Indexed& input : expression.inputs) elements.push_back(read(input));
    return s_.substitute(expression.body, elements);
  }

  // A product with ones, in which the bytes keep their side. Its loops are their dimensions, so that it
  // depends on nothing else, and the sums of a weight are found when that is prepared.
  Scalar sum_along_k(const ByteFactor& factor, int side) {
    const auto& [bytes, loops] = factor.bytes;
    Dims summed;
    Dims kept;
    for (const int d : identity_dims(loops.size())) (is_summed(loops[d]) ? summed : kept).push_back(d);
    const Shape shape = pick(bytes->shape, kept);
    const auto* constant = bytes->as<node::Constant>();
    if (constant && !constant->is_splat)
      return read({rewriter_.add(constant_sums(*bytes, factor.is_unsigned, kept)), pick(loops, kept)});
    const auto filled = [&](Element type, int value, const Shape& extents) {
      return rewriter_.add(make_fill(s_.constant(type, value), extents, unnamed()));
    };
    const Tensor ones = filled(Element::i8, 1, pick(bytes->shape, summed));
    node::Contraction op = {{identity_dims(loops.size()), summed, kept}, bytes->shape, factor.is_unsigned};
    std::vector<Tensor> inputs = {bytes, ones, filled(Element::i32, 0, shape)};
    if (side == 1) {
      std::swap(op.maps[0], op.maps[1]);
      std::swap(inputs[0], inputs[1]);
      op.lhs_unsigned = true;
    }
    return read({rewriter_.add({op, Element::i32, shape, inputs, unnamed()}), pick(loops, kept)});
  }

  Node constant_sums(const Node& source, bool is_unsigned, const Dims& kept) const {
    const std::vector<std::int64_t> extents = static_extents(source.shape);
    std::vector<std::int64_t> strides(extents.size());  // in the sums
    std::int64_t count = 1;
    for (const int d : std::views::reverse(kept)) strides[d] = std::exchange(count, count * extents[d]);
    std::vector<std::uint32_t> sums(count);
    std::vector<std::int64_t> index(extents.size());
    std::int64_t place = 0;
    for (const char byte : *source.as<node::Constant>()->bytes) {
      sums[place] += is_unsigned ? static_cast<std::uint8_t>(byte) : static_cast<std::int8_t>(byte);
      for (std::size_t d = extents.size(); d-- > 0; index[d] = 0) {
        place += strides[d];
        if (++index[d] < extents[d]) break;
        place -= strides[d] * extents[d];
      }
    }
    const auto* first = reinterpret_cast<const char*>(sums.data());
    return {node::Constant{std::make_shared<const std::string>(first, first + sums.size() * sizeof sums[0])},
            Element::i32,
            pick(source.shape, kept),
            {},
            unnamed()};
  }

  Rewriter& rewriter_;
  ScalarPool& s_;
  const Node& node_;
  const node::Contraction& op_;
  std::vector<Tensor> inputs_;
  node::Map correcting_ = {{}, nullptr};
};

// Whether `wide` is a contraction of integers that fit 32 bits into an i64, perhaps reshaped, which nothing
// else reads.
bool is_wide_sum(const Rewriter& rewriter, Tensor wide) {
  for (int reshapes = 0; reshapes < 4 && wide->type == Element::i64 && rewriter.has_one_use(wide);
       ++reshapes) {
    if (wide->as<node::Contraction>())
      return bits_of(wide->inputs[0]->type) <= 32 && bits_of(wide->inputs[1]->type) <= 32;
    if (!wide->as<node::Reshape>() && !wide->as<node::Cast>()) break;
    wide = wide->inputs[0];
  }
  return false;
}

// The low 32 bits of such a sum, which depend on no higher bit of its terms.
Tensor low_half(Rewriter& rewriter, Tensor wide) {
  ScalarPool& scalars = rewriter.scalars();
  Node narrow = *wide;
  narrow.type = Element::i32;
  Tensor& source = narrow.inputs.back();
  if (!wide->as<node::Contraction>()) {
    source = low_half(rewriter, source);
  } else if (const Scalar start = fill_value(scalars, source)) {
    source = rewriter.add(make_fill(scalars.convert(start, Element::i32), source->shape, source->origin));
  } else {
    source = rewriter.add(make_conversion(scalars, source, Element::i32, false, {wide->origin.at}));
  }
  return rewriter.add(std::move(narrow));
}

}  // namespace

// A loop that no longer indexes the rhs counts as m.
Tensor fold_batch_broadcast(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || !has_distinct_loops(op->maps[1])) return nullptr;
  const auto [inputs, body] = expression_of(rewriter, {node.inputs[1], op->maps[1]}, is_plain_copy);
  if (body->op != ScalarOp::input || !has_distinct_loops(inputs[body->value].map)) return nullptr;
  const Indexed& source = inputs[body->value];
  Dims dropped = op->maps[1];
  std::erase_if(dropped, [&](int loop) { return position_of(source.map, loop) >= 0; });
  const Dims batch = roles_of(*op).batch;
  if (dropped.empty() ||
      !std::ranges::all_of(dropped, [&](int loop) { return position_of(batch, loop) >= 0; }))
    return nullptr;
  Node folded = node;
  folded.inputs[1] = source.tensor;
  std::get<node::Contraction>(folded.op).maps[1] = source.map;
  return rewriter.add(std::move(folded));
}

// torch-mlir sums MatMulInteger's products in i64, and then truncates them.
Tensor narrow_truncated_sum(Rewriter& rewriter, const Node& node) {
  const auto* map = node.as<node::Map>();
  if (!map) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  for (const int i : identity_dims(node.inputs.size())) {
    if (!is_wide_sum(rewriter, node.inputs[i])) continue;
    const Scalar wide = scalars.input(i, Element::i64);
    const auto is_low_half = [&](Scalar part) {
      return part->op == ScalarOp::trunci && part->operands[0] == wide && bits_of(part->type) <= 32;
    };
    if (std::ranges::count(post_order({&map->body, 1}, is_low_half), wide) != 0) continue;
    Node narrowed = node;
    narrowed.inputs[i] = low_half(rewriter, node.inputs[i]);
    std::vector<Scalar> elements;
    for (const Tensor input : narrowed.inputs)
      elements.push_back(scalars.input(elements.size(), input->type));
    elements[i] = scalars.convert(elements[i], Element::i64);
    std::get<node::Map>(narrowed.op).body = scalars.substitute(map->body, elements);
    return rewriter.add(std::move(narrowed));
  }
  return nullptr;
}

Tensor find_small_weights(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || op->has_small_rhs || node.type != Element::i32 || !op->lhs_unsigned || op->rhs_unsigned ||
      node.inputs[0]->type != Element::i8 || node.inputs[1]->type != Element::i8)
    return nullptr;
  const auto* weights = node.inputs[1]->as<node::Constant>();
  if (!weights || weights->is_splat) return nullptr;
  std::string small;
  for (int value = -kMostSmallWeight; value <= kMostSmallWeight; ++value) small += static_cast<char>(value);
  if (weights->bytes->find_first_not_of(small) != std::string::npos) return nullptr;
  Node marked = node;
  std::get<node::Contraction>(marked.op).has_small_rhs = true;
  return rewriter.add(std::move(marked));
}

Tensor narrow_integer_layer(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || node.type != Element::i32) return nullptr;
  const bool is_narrow = node.inputs[0]->type == Element::i8 && node.inputs[1]->type == Element::i8;
  return is_narrow && !op->rhs_unsigned ? nullptr : IntegerLayer(rewriter, node).rewrite();
}

}  // namespace tilewright::gen
