// The operators of opset 23 for transformers, spelt out as older exporters write them.
#include <fmt/core.h>

#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/products.h"

namespace tilewright::gen::onnx {
namespace {

// Input i as (batch, heads, tokens, features). One of rank 3 is (batch, tokens, heads * features).
Tensor by_heads(Call& c, std::size_t i, std::string_view attribute) {
  const Tensor x = c.input(i, 3, 4);
  if (x->rank() == 4) return x;
  const Expr heads = c.size(c.integer(attribute));
  c.require(heads > 0, fmt::format("'{}' must be positive", attribute));
  return c.transpose(c.reshape(x, replaced(x->shape, 2, {heads, x->shape[2] / heads})), {0, 2, 1, 3});
}

// Gives `x`, which is by heads, in the form and the type of the first input.
void give_like_input(Call& c, Tensor x) {
  const Shape& shape = x->shape;
  if (c.input(0)->rank() == 3)
    x = c.reshape(c.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], c.expr(shape[1]) * shape[3]});
  c.give(c.convert({x}, c.operand(0).type()));
}

// The cosines or the sines in input i, as (batch, tokens, pairs).
Operand rotation_table(Call& c, std::size_t i) {
  if (!c.has(3)) return {c.input(i, 3, 3)};
  const Tensor table = c.input(i, 2, 2);
  const Tensor positions = c.input(3, 2, 2);
  return {c.map(
      concatenate({positions->shape, {table->shape[1]}}), {{positions, {0, 1}}},
      [&](const Exprs& at) { return c.b.extract(c.site, table, {at[0].to(Element::index), c.index(2)}); })};
}

void build_rotary_embedding(Call& c) {
  const Tensor x = by_heads(c, 0, "num_heads");
  const std::int64_t written = c.integer("rotary_embedding_dim", 0);
  const Expr rotated = written == 0 ? c.extent(x, 3) : c.size(written);
  c.require(equal(rotated % 2, 0), "it cannot rotate {} features, which is an odd number", {rotated});
  const Expr pairs = rotated / 2;
  const bool is_interleaved = c.flag("interleaved");
  const int step = is_interleaved ? 2 : 1;
  const Shape shape = replaced(x->shape, 3, {pairs});
  const std::vector<Read> reads = {
      {sliced(c, x, 3, c.size(0), pairs, step), identity_dims(4)},
      {sliced(c, x, 3, is_interleaved ? c.size(1) : pairs, pairs, step), identity_dims(4)},
      stretch(c, rotation_table(c, 1), {0, 2, 3}, shape),
      stretch(c, rotation_table(c, 2), {0, 2, 3}, shape)};
  std::vector<Tensor> halves = {
      c.map(shape, reads, [](const Exprs& in) { return in[0] * in[2] - in[1] * in[3]; }),
      c.map(shape, reads, [](const Exprs& in) { return in[0] * in[3] + in[1] * in[2]; })};
  if (is_interleaved) {
    for (Tensor& half : halves) half = c.reshape(half, concatenate({shape, {c.size(1)}}));
    halves = {c.reshape(c.b.concat(c.site, halves, 4), replaced(shape, 3, {rotated}))};
  }
  if (rotated != x->shape[3]) halves.push_back(sliced(c, x, 3, rotated, x->shape[3] - rotated));
  give_like_input(c, halves.size() == 1 ? halves[0] : c.b.concat(c.site, halves, 3));
}

// The keys or the values in input i, after those of the past.
Tensor with_past(Call& c, std::size_t i) {
  const Tensor fresh = by_heads(c, i, "kv_num_heads");
  return c.has(i + 3) ? c.b.concat(c.site, {c.input(i + 3, 4, 4), fresh}, 2) : fresh;
}

// Neighbouring heads of the queries share one of the keys and values.
Tensor for_each_head(Call& c, Tensor shared, Scalar heads) {
  const Expr own = c.extent(shared, 1);
  if (own == heads) return shared;
  c.require((own > 0) & equal(heads % max(own, 1), 0), "{} heads of queries cannot share {} heads",
            {heads, own});
  return repeated(c, shared, 1, heads / max(own, 1), true);
}

// `scores` plus the mask, and minus infinity wherever a query may not see a key. Null if nothing is masked.
Tensor masked_scores(Call& c, Tensor scores) {
  const Shape& shape = scores->shape;
  const std::int64_t left = c.integer("left_window_size", -1);
  const std::int64_t right = c.flag("is_causal") ? 0 : c.integer("right_window_size", -1);
  if (!c.has(3) && !c.has(6) && left < 0 && right < 0) return nullptr;
  std::vector<Read> reads = {{scores, identity_dims(4)}};
  if (c.has(3)) {
    // A mask that is too short hides the keys that it leaves out.
    const Tensor mask = c.input(3, 1, 4);
    const int last = static_cast<int>(mask->rank()) - 1;
    const Scalar hidden = c.zero(c.operand(3).type()).lowest();
    const Tensor whole = padded(c, mask, last, c.size(0), c.expr(shape[3]) - mask->shape[last], hidden);
    reads.push_back(stretch(c, {whole, c.operand(3).is_unsigned}, shape));
  }
  if (c.has(6)) reads.push_back({c.input(6, 1, 1), {0}});
  return c.map(shape, reads, [&](const Exprs& in) {
    const Expr key = c.index(3);
    Expr is_seen = c.has(6) ? key < in.back().to(Element::index) : ~c.zero({Element::i1});
    const Expr earlier = c.has(4)   ? c.extent(c.input(4), 2)
                         : c.has(6) ? in.back().to(Element::index) - shape[2]
                                    : c.size(0);
    const Expr ahead = key - c.index(2) - earlier;
    if (left >= 0) is_seen = is_seen & (ahead >= -left);
    if (right >= 0) is_seen = is_seen & (ahead <= right);
    Expr score = in[0];
    if (c.has(3) && in[1]->type == Element::i1) {
      is_seen = is_seen & in[1];
    } else if (c.has(3)) {
      score = score + in[1].to(scores->type);
    }
    return select(is_seen, score, score.lowest());
  });
}

void build_attention(Call& c) {
  if (c.has(4) != c.has(5)) c.fail("it needs both 'past_key' and 'past_value', or neither");
  const Tensor queries = by_heads(c, 0, "q_num_heads");
  const Tensor keys = with_past(c, 1);
  const Tensor values = with_past(c, 2);
  const Scalar heads = queries->shape[1];
  const Tensor products = matmul(c, queries, c.transpose(for_each_head(c, keys, heads), {0, 1, 3, 2}));
  // The stages are numbered as `qk_matmul_output_mode` numbers them.
  Tensor stages[4];
  stages[0] = c.map({products}, [&](Expr x) {
    return c.has("scale") ? x * c.real("scale", 1)
                          : x * c.extent(queries, 3).to(x->type).apply(ScalarOp::rsqrt);
  });
  const double cap = c.real("softcap", 0);
  stages[1] = cap > 0 ? c.map({stages[0]}, [&](Expr x) { return tanh(x / cap) * cap; }) : stages[0];
  const Tensor masked = masked_scores(c, stages[1]);
  stages[2] = masked ? masked : stages[1];
  stages[3] = c.b.softmax(c.site, stages[2], 3);
  // A query that sees no key gives zeros.
  if (masked) stages[3] = c.map({stages[3]}, [](Expr x) { return select(is_nan(x), 0, x); });
  give_like_input(c, matmul(c, stages[3], c.convert({for_each_head(c, values, heads)}, {products->type})));
  c.give(keys);
  c.give(values);
  if (c.wants(3)) c.give(c.convert({stages[c.integer("qk_matmul_output_mode", 0)]}, c.operand(0).type()));
}

constexpr Operator kAttentionOperators[] = {
    {"RotaryEmbedding", "FFF?i", "interleaved num_heads rotary_embedding_dim", build_rotary_embedding},
    {"Attention", "FFf?aFfi",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 right_window_size "
     "scale "
     "softcap softmax_precision",
     build_attention},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace tilewright::gen::onnx
