// What a transformer's decoder needs beside its matmuls. docs/decoder.md has an example.
//
// Queries, keys and values are views of tokens x heads x elements. Any strides work, so they may be columns
// of one joined projection, and a cache may keep each head's tokens together.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewright/matmul.h"

namespace tilewright {

/// Which two elements of a head turn together in a rotary embedding.
enum class RotaryPairs : int {
  /// Elements 2i and 2i + 1, as in a GGUF file of the Llama architecture.
  adjacent,
  /// Elements i and i + n, where n is the number of frequencies, as in Hugging Face's Llama.
  halves,
};

/// The options of attention.
struct AttentionOptions {
  /// Multiplies the scores before the softmax. 0 means 1 / sqrt(the elements in a head of the queries).
  float scale = 0;
  /// If true, the queries belong to the last tokens of the keys, and each sees no token after its own. If
  /// false, every query sees every token.
  bool causal = true;
  /// The threads and the workspace to use.
  Context context = {};
};

namespace detail {

/// The keys or the values, without their type.
struct Cached {
  template <class T>
  Cached(const View<T, 3>& heads) : type(kElementType<T>), view{heads.data, heads.shape, heads.strides} {}
  Cached() = default;

  ElementType type = ElementType::f32;
  View<const void, 3> view;
};

template <class T>
concept CacheType = is_one_of(kElementType<T>, ElementType::f32, ElementType::f16, ElementType::bf16);

/// Given `workspace_bytes`, it reports the size there and touches no operand.
Status attention(const MatmulTable& table, const View<const float, 3>& queries, const Cached& keys,
                 const Cached& values, const View<float, 3>& out, const AttentionOptions& options,
                 std::size_t* workspace_bytes = nullptr) noexcept;

}  // namespace detail

/// Normalizes each row x of `source`, to `x * weight / sqrt(mean(x * x) + epsilon)`. `out` may be `source`
/// itself.
Status rms_norm(const View<const float, 2>& source, const View<const float, 1>& weight,
                const View<float, 2>& out, float epsilon, const Context& context = {}) noexcept;

/// Applies a rotary position embedding in place. In every head of token t, pair i turns by the angle
/// `(first_position + t) * frequencies[i]`. Elements that are in no pair stay as they are.
Status rotary_embedding(const View<float, 3>& heads, const View<const float, 1>& frequencies,
                        std::int64_t first_position, RotaryPairs pairs, const Context& context = {}) noexcept;

/// Computes `softmax(scale * queries * transpose(keys)) * values` for each head. The keys and the values are
/// f32, f16 or bf16, and hold all tokens so far. If they have fewer heads than the queries, each serves a
/// group of neighbouring heads. `out` may be `queries` itself.
template <class T>
  requires detail::CacheType<T>
Status attention(const View<const float, 3>& queries, const View<T, 3>& keys, const View<T, 3>& values,
                 const View<float, 3>& out, const AttentionOptions& options = {}) noexcept {
  return detail::attention(detail::table_for<T>(), queries, keys, values, out, options);
}

/// The size of the workspace that attention needs for the same arguments, which is also enough for fewer
/// tokens. The views may have null data.
template <class T>
  requires detail::CacheType<T>
Result<std::size_t> attention_workspace_bytes(const View<const float, 3>& queries, const View<T, 3>& keys,
                                              const View<T, 3>& values, const View<float, 3>& out,
                                              const AttentionOptions& options = {}) noexcept {
  std::size_t bytes = 0;
  return detail::size_if_ok(
      detail::attention(detail::table_for<T>(), queries, keys, values, out, options, &bytes), bytes);
}

}  // namespace tilewright
