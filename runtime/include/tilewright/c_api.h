/* The C interface. docs/c.md has examples; each function does what its C++ namesake does.
 *
 * Entry points are typed, so that an app links only the kernels that it calls. In every struct here, zero
 * means the default. A null context or options pointer does too.
 */
#ifndef TILEWRIGHT_C_API_H
#define TILEWRIGHT_C_API_H

#include <stdbool.h>

#include "tilewright/c_types.h"
#include "tilewright/element_types.h"
#include "tilewright/version.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TILEWRIGHT_MAX_RANK 16

#define TILEWRIGHT_ROW(name, NAME, ...) TILEWRIGHT_##NAME,
/* A tilewright_type: TILEWRIGHT_F32, TILEWRIGHT_BF16, TILEWRIGHT_I8 and so on. */
enum { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW
typedef int tilewright_type;

/* Memory that the caller owns. Only a view that is passed as `out` is written. */
typedef struct tilewright_view {
  const void* data;
  tilewright_type type;
  int rank;
  const int64_t* shape;
  /* In elements. Null means dense, with the last dimension contiguous. */
  const int64_t* strides;
} tilewright_view;

int tilewright_default_threads(void);
const char* tilewright_instruction_set(void);
tilewright_status tilewright_parallel_for(int64_t count, void (*task)(void* closure, int64_t index),
                                          void* closure, const tilewright_context* context);

/* ---- Layouts ---- */

typedef struct tilewright_tiling {
  int tile_count;
  const int64_t* inner_dims_pos;
  const int64_t* inner_tiles;
  /* One entry for each unpacked dimension. Null means the identity. */
  const int64_t* outer_dims_perm;
} tilewright_tiling;

/* Writes rank + tile_count extents, and whether pack needs a padding value. Either may be null. */
tilewright_status tilewright_packed_shape(int rank, const int64_t* shape, const tilewright_tiling* tiling,
                                          int64_t* packed_shape, bool* needs_padding);

/* `size` is the bits in an element, as in tilewright_pack_x32. A value points to one element, and pack's may
   be null. `permutation`, `low` and `high` have one entry for each dimension. */
#define TILEWRIGHT_DECLARE_LAYOUTS(size)                                                                   \
  tilewright_status tilewright_pack_##size(const tilewright_view* source, const tilewright_view* out,      \
                                           const tilewright_tiling* tiling, const void* padding_value,     \
                                           const tilewright_context* context);                             \
  tilewright_status tilewright_unpack_##size(const tilewright_view* source, const tilewright_view* out,    \
                                             const tilewright_tiling* tiling,                              \
                                             const tilewright_context* context);                           \
  tilewright_status tilewright_transpose_##size(const tilewright_view* source, const tilewright_view* out, \
                                                const int64_t* permutation,                                \
                                                const tilewright_context* context);                        \
  tilewright_status tilewright_pad_##size(const tilewright_view* source, const tilewright_view* out,       \
                                          const int64_t* low, const int64_t* high, const void* value,      \
                                          const tilewright_context* context);                              \
  tilewright_status tilewright_fill_##size(const tilewright_view* out, const void* value,                  \
                                           const tilewright_context* context);

TILEWRIGHT_DECLARE_LAYOUTS(x8)
TILEWRIGHT_DECLARE_LAYOUTS(x16)
TILEWRIGHT_DECLARE_LAYOUTS(x32)
TILEWRIGHT_DECLARE_LAYOUTS(x64)
#undef TILEWRIGHT_DECLARE_LAYOUTS

/* ---- Matmul ---- */

/* A tilewright_activation. */
enum {
  TILEWRIGHT_NO_ACTIVATION,
  TILEWRIGHT_RELU,
  TILEWRIGHT_GELU_ERF,
  TILEWRIGHT_GELU_TANH,
  TILEWRIGHT_SILU
};
typedef int tilewright_activation;

/* What every matmul may do to its sums. A view of rank 0 with null data stands for none. */
typedef struct tilewright_epilogue {
  tilewright_view bias;
  tilewright_view residual;
  tilewright_activation activation;
  /* Null means no bound. */
  const double* min;
  const double* max;
} tilewright_epilogue;

/* out = clamp(activation(alpha * lhs * rhs + beta * out + bias + residual), min, max) */
typedef struct tilewright_matmul_options {
  /* Null means 1. */
  const double* alpha;
  double beta;
  tilewright_epilogue epilogue;
} tilewright_matmul_options;

/* A stored number q means (q - zero_point) * scale. Each view has rank 0, for the whole tensor, or rank 1,
   for each row of the lhs or each column of the rhs. */
typedef struct tilewright_quantization {
  tilewright_view scale;      /* f32; none means 1 */
  tilewright_view zero_point; /* i32; none means 0 */
} tilewright_quantization;

typedef struct tilewright_quantized_options {
  tilewright_quantization lhs;
  tilewright_quantization rhs;
  /* Of rank 0, for an i8 or u8 result. */
  tilewright_quantization out;
  /* An f32 lhs is quantized to u8 unless this is set. */
  bool quantize_to_i8;
  /* Finds a scale and a zero point for each row of an f32 lhs. */
  bool find_lhs_scale;
  tilewright_epilogue epilogue;
} tilewright_quantized_options;

/* See PackedLayout in tilewright/packed_rhs.h. */
typedef struct tilewright_packed_layout {
  tilewright_type type;
  int64_t k;
  int64_t n;
  int32_t tile_k;
  int32_t tile_n;
  char order[5];
} tilewright_packed_layout;

/* A packed k x n matrix. It owns nothing: fill one in to use bytes that were packed earlier. */
typedef struct tilewright_packed_rhs {
  tilewright_packed_layout layout;
  const void* data;
  size_t bytes;
} tilewright_packed_rhs;

tilewright_status tilewright_packed_bytes(const tilewright_packed_layout* layout, size_t* bytes);

/* Frees what tilewright_pack_rhs_TYPE allocated, and clears `packed`. */
void tilewright_free_packed_rhs(tilewright_packed_rhs* packed);

/* `type` is that of the rhs, as in tilewright_matmul_bf16. tilewright/matmul.h lists the types of lhs and out
   that go with each. A function named ..._workspace_bytes touches no operand, so views may have null data.
   `tile` is m, n and k. */
#define TILEWRIGHT_DECLARE_MATMUL(type, kind, ...)                                                         \
  tilewright_status tilewright_matmul_##type(                                                              \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out,                  \
      const tilewright_##kind##_options* options, const tilewright_context* context);                      \
  tilewright_status tilewright_matmul_packed_##type(                                                       \
      const tilewright_view* lhs, const tilewright_packed_rhs* rhs, const tilewright_view* out,            \
      const tilewright_##kind##_options* options, const tilewright_context* context);                      \
  tilewright_status tilewright_mmt4d_##type(const tilewright_view* lhs, const tilewright_view* rhs,        \
                                            const tilewright_view* out, bool accumulate,                   \
                                            const tilewright_context* context);                            \
  tilewright_status tilewright_matmul_workspace_bytes_##type(                                              \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out,                  \
      const tilewright_##kind##_options* options, const tilewright_context* context, size_t* bytes);       \
  tilewright_status tilewright_matmul_packed_workspace_bytes_##type(                                       \
      const tilewright_view* lhs, const tilewright_packed_rhs* rhs, const tilewright_view* out,            \
      const tilewright_##kind##_options* options, const tilewright_context* context, size_t* bytes);       \
  tilewright_status tilewright_mmt4d_workspace_bytes_##type(                                               \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out, bool accumulate, \
      const tilewright_context* context, size_t* bytes);                                                   \
  tilewright_status tilewright_preferred_tile_##type(tilewright_type lhs, int64_t tile[3]);                \
  tilewright_status tilewright_preferred_layout_##type(int64_t k, int64_t n,                               \
                                                       tilewright_packed_layout* layout);                  \
  tilewright_status tilewright_pack_rhs_##type(                                                            \
      const tilewright_view* rhs, const tilewright_context* context, tilewright_packed_rhs* packed);       \
  tilewright_status tilewright_pack_rhs_into_##type(const tilewright_view* rhs,                            \
                                                    const tilewright_packed_layout* layout, void* memory,  \
                                                    size_t bytes, const tilewright_context* context);      \
  tilewright_status tilewright_unpack_rhs_##type(const tilewright_packed_rhs* packed,                      \
                                                 const tilewright_view* out);

TILEWRIGHT_RHS_TYPES(TILEWRIGHT_DECLARE_MATMUL)
#undef TILEWRIGHT_DECLARE_MATMUL

#ifdef __cplusplus
}
#endif

#endif
