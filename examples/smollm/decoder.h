// Runs a model on one text, a batch of tokens at a time.
#pragma once

#include <tilewright/decoder.h>
#include <tilewright/layout.h>

#include <algorithm>
#include <span>

#include "model.h"

class Decoder {
 public:
  explicit Decoder(const Model& model) : model_(model) {}

  /// Starts a text that will have at most so many tokens.
  void start(std::int64_t tokens) {
    if (tokens > model_.most_tokens)
      throw std::runtime_error("the model takes at most " + std::to_string(model_.most_tokens) + " tokens");
    length_ = 0;
    cache_ = room(cache_buffer_, std::ssize(model_.layers) * 2 * model_.key_heads, tokens * model_.head_size);
  }

  /// Adds tokens to the text. Gives the logits of the token that follows each of the last `wanted`.
  tw::View<const float, 2> feed(std::span<const std::int32_t> tokens, std::int64_t wanted) {
    auto x = room(x_, std::ssize(tokens), model_.embeddings.layout().k);
    check(tw::read_columns(model_.embeddings, tw::view(tokens.data(), {tokens.size()}), x));
    length_ += std::ssize(tokens);
    for (std::int64_t i = 0; i < std::ssize(model_.layers); ++i) {
      const Model::Layer& layer = model_.layers[i];
      // Of the other tokens, the last layer needs only the keys and the values.
      const std::int64_t kept = i + 1 == std::ssize(model_.layers) ? wanted : x.shape[0];
      const auto attended = attend(i, norm(x, layer.attention_norm), kept);
      x = last(x, kept);
      check(tw::matmul(attended, layer.output, x, {.residual = x}));

      const auto normal = norm(x, layer.ffn_norm);
      const auto inner = room(inner_, kept, layer.up.layout().n);
      check(tw::matmul(normal, layer.up, inner));
      check(tw::matmul(normal, layer.gate, inner, {.activation = tw::Activation::silu, .gate = inner}));
      check(tw::matmul(inner, layer.down, x, {.residual = x}));
    }
    const auto logits = room(logits_, wanted, model_.output().layout().n);
    check(tw::matmul(norm(x, model_.output_norm), model_.output(), logits));
    return logits;
  }

 private:
  using Matrix = tw::View<float, 2>;
  using Cached = tw::Float16;

  /// Adds the keys and the values of all rows to the cache, and gives the attention of the last `kept`.
  Matrix attend(std::int64_t layer, const Matrix& normal, std::int64_t kept) {
    const std::int64_t rows = normal.shape[0], first = length_ - rows;
    const std::int64_t heads = model_.heads, key_heads = model_.key_heads, size = model_.head_size;
    const Matrix qkv = room(qkv_, rows, (heads + 2 * key_heads) * size);
    float* next = qkv.data;
    for (const tw::BlockRhs& part : model_.layers[layer].qkv) {
      check(tw::matmul(normal, part, tw::view(next, {rows, part.layout().n}, {qkv.strides[0], 1})));
      next += part.layout().n;
    }
    const auto projected = [&](std::int64_t head, std::int64_t count) {
      return tw::view(qkv.data + head * size, {rows, count, size}, {qkv.strides[0], size, 1});
    };
    // A layer's cache has the heads of the keys and then those of the values, each with its tokens together.
    const auto cached = [&](std::int64_t head, std::int64_t count) {
      Cached* data = cache_.data + (layer * 2 * key_heads + head) * cache_.strides[0];
      return tw::view(data, {length_, count, size}, {size, cache_.strides[0], 1});
    };
    const auto frequencies = tw::view(model_.frequencies.data(), {model_.frequencies.size()});
    check(
        tw::rotary_embedding(projected(0, heads + key_heads), frequencies, first, tw::RotaryPairs::adjacent));
    check(tw::convert_and_pack(projected(heads, 2 * key_heads), last(cached(0, 2 * key_heads), rows), {}));
    const auto queries = last(projected(0, heads), kept);
    check(tw::attention(queries, cached(0, key_heads), cached(key_heads, key_heads), queries));
    return tw::view(queries.data, {kept, heads * size}, {qkv.strides[0], 1});
  }

  Matrix norm(const Matrix& x, const tw::View<const float, 1>& weight) {
    const Matrix normal = room(normal_, x.shape[0], x.shape[1]);
    check(tw::rms_norm(x, weight, normal, model_.epsilon));
    return normal;
  }

  template <class T, std::size_t Rank>
  static tw::View<T, Rank> last(tw::View<T, Rank> all, std::int64_t rows) {
    all.data += (all.shape[0] - rows) * all.strides[0];
    all.shape[0] = rows;
    return all;
  }

  /// Buffers only grow, so that later batches touch no fresh pages. Vectors load fastest if they start at a
  /// cache line.
  template <class T>
  static tw::View<T, 2> room(std::vector<T>& buffer, std::int64_t rows, std::int64_t columns) {
    buffer.resize(std::max<std::size_t>(buffer.size(), rows * columns + 64));
    const std::size_t gap = -reinterpret_cast<std::uintptr_t>(buffer.data()) % 64 / sizeof(T);
    return tw::view(buffer.data() + gap, {rows, columns});
  }

  const Model& model_;
  std::int64_t length_ = 0;
  tw::View<Cached, 2> cache_;  // a row for each head
  std::vector<Cached> cache_buffer_;
  std::vector<float> x_, normal_, qkv_, inner_, logits_;
};
