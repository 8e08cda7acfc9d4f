/* What a transformer's decoder needs beside its matmuls. docs/decoder.md has an example.
 *
 * Queries, keys and values are views of tokens x heads x elements. All views are f32, except that the keys
 * and the values have the type that ends the function's name. */
#ifndef TILEWRIGHT_C_DECODER_H
#define TILEWRIGHT_C_DECODER_H

#include "tilewright/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which two elements of a head turn together in a rotary embedding. */
enum {
  /* Elements 2i and 2i + 1, as in a GGUF file of the Llama architecture. */
  TILEWRIGHT_PAIRS_ADJACENT,
  /* Elements i and i + n, where n is the number of frequencies, as in Hugging Face's Llama. */
  TILEWRIGHT_PAIRS_HALVES
};
typedef int tilewright_rotary_pairs;

/* Normalizes each row x of the matrix `source`, to `x * weight / sqrt(mean(x * x) + epsilon)`. `out` may be
 * `source` itself. */
tilewright_status tilewright_rms_norm(const tilewright_view* source, const tilewright_view* weight,
                                      const tilewright_view* out, float epsilon,
                                      const tilewright_context* context);

/* Applies a rotary position embedding in place, so it writes to `heads`. In every head of token t, pair i
 * turns by the angle
 * `(first_position + t) * frequencies[i]`. Elements that are in no pair stay as they are. */
tilewright_status tilewright_rotary_embedding(const tilewright_view* heads,
                                              const tilewright_view* frequencies, int64_t first_position,
                                              tilewright_rotary_pairs pairs,
                                              const tilewright_context* context);

#define TILEWRIGHT_DECLARE_ATTENTION(type)                                                               \
  /* Computes `softmax(scale * queries * transpose(keys)) * values` for each head. A scale of 0 means    \
   * 1 / sqrt(the elements in a head of the queries). The keys and the values hold all tokens so far. If \
   * they have fewer heads than the queries, each serves a group of neighbouring heads. If `causal`, the \
   * queries belong to the last tokens, and each sees no token after its own. `out` may be `queries`. */ \
  tilewright_status tilewright_attention_##type(                                                         \
      const tilewright_view* queries, const tilewright_view* keys, const tilewright_view* values,        \
      const tilewright_view* out, float scale, bool causal, const tilewright_context* context);          \
  /* Gives the size of the workspace that attention needs for the same views, which is also enough for   \
   * fewer tokens. The views may have null data. */                                                      \
  tilewright_status tilewright_attention_workspace_bytes_##type(                                         \
      const tilewright_view* queries, const tilewright_view* keys, const tilewright_view* values,        \
      const tilewright_view* out, const tilewright_context* context, size_t* bytes);

TILEWRIGHT_DECLARE_ATTENTION(f32)
TILEWRIGHT_DECLARE_ATTENTION(f16)
TILEWRIGHT_DECLARE_ATTENTION(bf16)
#undef TILEWRIGHT_DECLARE_ATTENTION

#ifdef __cplusplus
}
#endif

#endif
