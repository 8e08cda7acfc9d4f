// Normalizations, spelt out as plain reductions and maps. Fusing those is left to the passes that also find
// them in a model which spells them out itself.
#include <fmt/core.h>

#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/reductions.h"

namespace tilewright::gen::onnx {
namespace {

struct Normalized {
  Tensor result;
  Tensor mean;
  Tensor inverse_deviation;
};

// (x - mean) / sqrt(variance + epsilon) * scale + bias. `affine` reads the scale, and perhaps the bias.
// Unless it `is_centred`, the mean counts as 0.
Normalized normalized(Call& c, Tensor x, const Dims& axes, bool is_centred, const std::vector<Read>& affine,
                      Element type) {
  const Dims kept = other_dims(axes, x->rank());
  const Tensor mean = is_centred ? mean_of(c, {x}, axes) : nullptr;
  std::vector<Read> reads = {{x, identity_dims(x->rank())}};
  if (is_centred) reads.push_back({mean, kept});
  const auto deviation = [&](const Exprs& in) {
    return is_centred ? in[0].widened() - in[1] : in[0].widened();
  };
  const Tensor squares =
      c.map(x->shape, reads, [&](const Exprs& in) { return deviation(in) * deviation(in); });
  const Tensor inverse = c.map({mean_of(c, {squares}, axes)}, [&](Expr variance) {
    return (variance + c.real("epsilon", 1e-5)).apply(ScalarOp::rsqrt);
  });
  const std::size_t at = reads.size();
  reads.push_back({inverse, kept});
  reads.insert(reads.end(), affine.begin(), affine.end());
  const Tensor result = c.map(x->shape, reads, [&](const Exprs& in) {
    const Expr scaled = deviation(in) * in[at] * in[at + 1].to(inverse->type);
    return (affine.size() > 1 ? scaled + in[at + 2].to(inverse->type) : scaled).to(type);
  });
  return {result, mean, inverse};
}

template <bool is_centred>
void build_layer_norm(Call& c) {
  const Tensor x = c.input(0);
  const Dims axes = dims_between(c.axis(c.integer("axis", -1), x->rank()), x->rank());
  std::vector<Read> affine = {stretch(c, c.operand(1), x->shape)};
  if (c.has(2)) affine.push_back(stretch(c, c.operand(2), x->shape));
  const auto [result, mean, inverse] = normalized(c, x, axes, is_centred, affine, c.input(1)->type);
  c.give(result);
  if (!is_centred || c.output_count() == 1) return;
  const DataType stashed = supported_type(c.integer("stash_type", 1));
  for (const Tensor statistic : {mean, inverse})
    c.give(with_unit_axes(c, c.convert({statistic}, stashed), axes));
}

Read per_channel(Call& c, std::size_t i, Scalar channels) {
  const Tensor values = c.input(i, 1, 1);
  c.require(equal(c.extent(values, 0), channels),
            fmt::format("input {} has {{}} elements, but must have {{}}", i), {values->shape[0], channels});
  return {values, {1}};
}

void build_instance_norm(Call& c) {
  const Tensor x = c.input(0, 2);
  const std::vector<Read> affine = {per_channel(c, 1, x->shape[1]), per_channel(c, 2, x->shape[1])};
  c.give(normalized(c, x, dims_between(2, x->rank()), true, affine, x->type).result);
}

void build_group_norm(Call& c) {
  const Tensor x = c.input(0, 2);
  const Expr groups = c.size(c.integer("num_groups"));
  c.require(groups > 0, "'num_groups' must be positive");
  c.require(equal(x->shape[1] % groups, 0), "{} channels do not make {} groups", {x->shape[1], groups});
  const Shape channels = {groups, x->shape[1] / groups};
  const Tensor grouped = c.reshape(x, replaced(x->shape, 1, channels));
  std::vector<Read> affine;
  for (const int i : {1, 2}) {
    // Before opset 21, the channels of a group share a scale and a bias.
    affine.push_back(c.opset < 21 ? per_channel(c, i, groups)
                                  : Read{c.reshape(per_channel(c, i, x->shape[1]).tensor, channels), {1, 2}});
  }
  c.give(c.reshape(normalized(c, grouped, dims_between(2, grouped->rank()), true, affine, x->type).result,
                   x->shape));
}

// x * factor + shift, where both usually are constants that go into the weights before them.
void build_batch_norm(Call& c) {
  if (c.wants(1)) c.unsupported("in training mode");
  const Tensor x = c.input(0, 2);
  const Element type = working_type(x->type);
  const Shape channels = {x->shape[1]};
  const auto values = [&](int i) {
    return Read{c.convert({per_channel(c, i, channels[0]).tensor}, {type}), {0}};
  };
  const Tensor factor = c.map(channels, {values(1), values(4)},
                              [&](const Exprs& in) { return in[0] / sqrt(in[1] + c.real("epsilon", 1e-5)); });
  const Tensor shift = c.map(channels, {values(2), values(3), {factor, {0}}},
                             [](const Exprs& in) { return in[0] - in[1] * in[2]; });
  c.give(c.map(x->shape, {{x, identity_dims(x->rank())}, {factor, {1}}, {shift, {1}}},
               [&](const Exprs& in) { return (in[0].widened() * in[1] + in[2]).to(x->type); }));
}

void build_lp_norm(Call& c) {
  const Tensor x = c.input(0);
  const int axis = c.axis(c.integer("axis", -1), x->rank());
  const bool squares = c.integer("p", 2) == 2;
  const Tensor terms =
      c.map({x}, [&](Expr value) { return squares ? power(value.widened(), 2) : abs(value); });
  const Tensor norms = c.map({sum_of(c, terms, {axis})}, [&](Expr sum) { return squares ? sqrt(sum) : sum; });
  c.give(c.map(
      x->shape, {{x, identity_dims(x->rank())}, {norms, other_dims({axis}, x->rank())}},
      [&](const Exprs& in) { return select(equal(in[1], 0), 0, in[0].widened() / in[1]).to(x->type); }));
}

// The sums over neighbouring channels are a pooling, of an image whose rows are the channels.
void build_lrn(Call& c) {
  const Tensor x = c.input(0, 2);
  const std::int64_t size = c.integer("size");
  if (size < 1 || size > INT32_MAX) c.fail(fmt::format("'size' cannot be {}", size));
  const Tensor squares = c.map({x}, [](Expr value) { return power(value.widened(), 2); });
  const Tensor image =
      c.reshape(squares, {x->shape[0], c.size(1), x->shape[1], c.product(part(x->shape, 2))});
  const Tensor sums = c.b.pooling(c.site, image, c.sizes({size, 1}),
                                  {c.sizes({(size - 1) / 2, 0}), c.sizes({size / 2, 0}), {1, 1}, {1, 1}},
                                  c.zero({image->type}),
                                  [&](const std::vector<Scalar>& in) { return c.expr(in[0]) + in[1]; });
  c.give(elementwise_onto(c, {{x}, {c.reshape(sums, x->shape)}}, [&](const Exprs& in) {
    const Expr base = in[1] * (c.real("alpha", 1e-4) / static_cast<double>(size)) + c.real("bias", 1);
    return (in[0].widened() * power(base, -c.real("beta", 0.75))).to(x->type);
  }));
}

constexpr Operator kNormalizationOperators[] = {
    {"LayerNormalization", "FF?F", "axis epsilon stash_type", build_layer_norm<true>},
    {"RMSNormalization", "ff", "axis epsilon stash_type", build_layer_norm<false>},
    {"InstanceNormalization", "FFF", "epsilon", build_instance_norm},
    {"GroupNormalization", "FFF", "epsilon num_groups stash_type", build_group_norm},
    {"BatchNormalization", "fffff", "epsilon momentum training_mode=0", build_batch_norm},
    {"LpNormalization", "f", "axis p=1|2", build_lp_norm},
    {"LRN", "f", "alpha beta bias size", build_lrn},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizationOperators; }

}  // namespace tilewright::gen::onnx
