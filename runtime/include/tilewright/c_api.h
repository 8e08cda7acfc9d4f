/* Matmul and the layout operations, in C. Each function does what the C++ function of the same name does,
 * and docs/c.md has an example.
 *
 * Most functions end in a suffix that names a type, so that an app links only the kernels that it calls.
 * In every struct here, a field that is zero takes its default. A null context, or null options, means all
 * the defaults. */
#ifndef TILEWRIGHT_C_API_H
#define TILEWRIGHT_C_API_H

#include <stdbool.h>

#include "tilewright/c_types.h"
#include "tilewright/element_types.h"
#include "tilewright/rule.h"
#include "tilewright/version.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most dimensions that a tensor may have, including those that packing adds. */
#define TILEWRIGHT_MAX_RANK 16

#define TILEWRIGHT_ROW(name, NAME, ...) TILEWRIGHT_##NAME,
/* The type of a tensor's elements. The names give the width in bits: F and BF are floats, I is a signed
 * integer and U is an unsigned one. */
enum { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW
typedef int tilewright_type;

/* Describes a tensor in memory that you own. Although `data` is const, a call writes to a view that is
 * passed as `out` or as a result. It writes to no other. */
typedef struct tilewright_view {
  /* The element whose indices are all 0. */
  const void* data;
  /* The type of the elements. */
  tilewright_type type;
  /* The number of dimensions. */
  int rank;
  /* The extent of each dimension. */
  const int64_t* shape;
  /* The distance between neighbours along each dimension, in elements. Null means dense and row-major. */
  const int64_t* strides;
} tilewright_view;

/* The number of threads that calls use by default. It is TILEWRIGHT_NUM_THREADS if that is a positive
 * number, and otherwise as many CPUs as the affinity mask and the cgroup's quota allow. It is worked out
 * only once. */
int tilewright_default_threads(void);
/* The name of the best instruction set that the CPU, the operating system and TILEWRIGHT_ISA allow, such
 * as "avx2". */
const char* tilewright_instruction_set(void);
/* Runs your own loop on the library's threads, so that two pools need not compete for the CPUs. It calls
 * `task(closure, i)` once for each i in [0, count), in any order, and waits for them all. A task may call
 * the library, preferably with a context of one thread. */
tilewright_status tilewright_parallel_for(int64_t count, void (*task)(void* closure, int64_t index),
                                          void* closure, const tilewright_context* context);

/* ---- Layouts ---- */

/* How to cut a tensor into tiles. The packed tensor has an outer dimension for each of the source's, which
 * counts tiles if that dimension is cut. The dimensions of one tile follow, in the order of
 * inner_dims_pos. docs/layouts.md has examples. */
typedef struct tilewright_tiling {
  /* The number of entries in inner_dims_pos and in inner_tiles. */
  int tile_count;
  /* The dimensions that are cut into tiles. */
  const int64_t* inner_dims_pos;
  /* The size of a tile along each of those dimensions. */
  const int64_t* inner_tiles;
  /* Reorders the outer dimensions: packed dimension j comes from dimension `outer_dims_perm[j]` of the
   * source. It has an entry for each of those. If it is null, the order stays. */
  const int64_t* outer_dims_perm;
} tilewright_tiling;

/* Writes the shape that packing gives, which has rank + tile_count extents, to `packed_shape`. Sets
 * `needs_padding` if some tile would hang over the edge of the source. Either of the two may be null. */
tilewright_status tilewright_packed_shape(int rank, const int64_t* shape, const tilewright_tiling* tiling,
                                          int64_t* packed_shape, bool* needs_padding);

/* `size` is the bits in an element, as in tilewright_pack_x32. */
#define TILEWRIGHT_DECLARE_LAYOUTS(size)                                                                   \
  /* Copies `source` into tiles. The suffix is the bits in an element. `padding_value` points to the       \
   * value for elements beyond the edge of the source, and may be null if there are none. */               \
  tilewright_status tilewright_pack_##size(const tilewright_view* source, const tilewright_view* out,      \
                                           const tilewright_tiling* tiling, const void* padding_value,     \
                                           const tilewright_context* context);                             \
  /* Undoes a pack: copies the tiles of `source` into the plain tensor `out`. */                           \
  tilewright_status tilewright_unpack_##size(const tilewright_view* source, const tilewright_view* out,    \
                                             const tilewright_tiling* tiling,                              \
                                             const tilewright_context* context);                           \
  /* Copies `source` with its dimensions reordered: dimension j of `out` is dimension `permutation[j]` of  \
   * `source`. */                                                                                          \
  tilewright_status tilewright_transpose_##size(const tilewright_view* source, const tilewright_view* out, \
                                                const int64_t* permutation,                                \
                                                const tilewright_context* context);                        \
  /* Copies `source`, and surrounds it with the element that `value` points to. Each dimension d gains     \
   * `low[d]` elements before the source and `high[d]` after it. */                                        \
  tilewright_status tilewright_pad_##size(const tilewright_view* source, const tilewright_view* out,       \
                                          const int64_t* low, const int64_t* high, const void* value,      \
                                          const tilewright_context* context);                              \
  /* Gives the tuned `[[walk]]` rules for elements of this size, in the order in which they are tried,     \
   * and writes their number to `count`. */                                                                \
  const tilewright_rule* tilewright_tuned_walk_rules_##size(size_t* count);                                \
  /* Stores the element that `value` points to in every element of `out`. */                               \
  tilewright_status tilewright_fill_##size(const tilewright_view* out, const void* value,                  \
                                           const tilewright_context* context);

TILEWRIGHT_DECLARE_LAYOUTS(x8)
TILEWRIGHT_DECLARE_LAYOUTS(x16)
TILEWRIGHT_DECLARE_LAYOUTS(x32)
TILEWRIGHT_DECLARE_LAYOUTS(x64)
#undef TILEWRIGHT_DECLARE_LAYOUTS

/* Packs as tilewright_pack_x32 does, and converts each element on the way. `source` and `out` are each f32,
 * f16 or bf16, and `padding_value` has the type of `out`. Numbers round to the nearest, with ties to even. */
tilewright_status tilewright_convert_and_pack(const tilewright_view* source, const tilewright_view* out,
                                              const tilewright_tiling* tiling, const void* padding_value,
                                              const tilewright_context* context);

/* ---- Matmul ---- */

/* The function that a matmul applies to each element of its result: none, ReLU, GELU computed with erf or
 * approximated with tanh, or SiLU. docs/matmul.md gives their formulas and their accuracy. */
enum {
  TILEWRIGHT_NO_ACTIVATION,
  TILEWRIGHT_RELU,
  TILEWRIGHT_GELU_ERF,
  TILEWRIGHT_GELU_TANH,
  TILEWRIGHT_SILU
};
typedef int tilewright_activation;

/* What a matmul does to its sums before it stores them. To leave out the bias or the residual, leave its
 * view zeroed. */
typedef struct tilewright_epilogue {
  /* A vector with a value for each column, which is added to every row. It is f64 in an f64 matmul, i32 or
   * f32 with an i8 rhs, and otherwise f32. It may also be f16 or bf16, if the rhs has that type or is
   * block-quantized. */
  tilewright_view bias;
  /* A tensor of out's shape, which is added to the result and may be out itself. It has out's type, or is
   * f32 with an i8 rhs. */
  tilewright_view residual;
  /* Applied to each element, after the bias and the residual. */
  tilewright_activation activation;
  /* Points to the least value that a result may have. Null means no bound. */
  const double* min;
  /* Points to the greatest value that a result may have. Null means no bound. */
  const double* max;
} tilewright_epilogue;

/* The options of a matmul of floats, which computes `out = clamp(activation(alpha * lhs * rhs + beta * out
 * + bias + residual) * gate, min, max)`. */
typedef struct tilewright_matmul_options {
  /* Points to the factor of the product. Null means 1. If the factor is 0, lhs and rhs are not read. */
  const double* alpha;
  /* Scales the old contents of out. If it is 0, out is not read. */
  double beta;
  /* The bias, the residual, the activation and the clamp. */
  tilewright_epilogue epilogue;
  /* A tensor of out's type and shape, which multiplies the result after the activation and may be out itself.
   * To leave it out, leave it zeroed. */
  tilewright_view gate;
  /* With a block-quantized rhs, the lhs is quantized to 8 bits unless this is set. */
  bool keep_float_lhs;
} tilewright_matmul_options;

/* How a matrix is quantized: a stored integer q stands for `(q - zero_point) * scale`. A view of rank 0
 * gives one value for the whole matrix. A view of rank 1 gives a value for each row of the lhs, or for
 * each column of the rhs. */
typedef struct tilewright_quantization {
  /* An f32 view. If it is left zeroed, the scale is 1. */
  tilewright_view scale;
  /* An i32 view. If it is left zeroed, the zero point is 0. */
  tilewright_view zero_point;
} tilewright_quantization;

/* The options of a matmul with an i8 rhs. docs/matmul.md gives the order of the arithmetic. */
typedef struct tilewright_quantized_options {
  /* How the lhs is quantized. */
  tilewright_quantization lhs;
  /* How the rhs is quantized. */
  tilewright_quantization rhs;
  /* How to quantize an i8 or u8 out. Its views must have rank 0. */
  tilewright_quantization out;
  /* If the lhs is f32, the call first quantizes it: to i8 if this is set, and otherwise to u8. */
  bool quantize_to_i8;
  /* Makes the call find a scale and a zero point for each row of an f32 lhs, in place of `lhs`. */
  bool find_lhs_scale;
  /* The bias, the residual, the activation and the clamp. */
  tilewright_epilogue epilogue;
  /* An f32 tensor of out's shape, which multiplies the result after the activation and may be out itself. */
  tilewright_view gate;
} tilewright_quantized_options;

/* How a k x n matrix is packed. Its tiles come first, padded with zeros. For i8, the sum of each column
 * follows as an i32, starting at the next multiple of 64 bytes. */
typedef struct tilewright_packed_layout {
  /* The type of the elements. */
  tilewright_type type;
  /* The rows of the matrix. */
  int64_t k;
  /* The columns of the matrix. */
  int64_t n;
  /* The rows of a tile. */
  int32_t tile_k;
  /* The columns of a tile. */
  int32_t tile_n;
  /* The four packed dimensions, outermost first: "NKnk", "NKkn", "KNnk" or "KNkn". A capital says which
   * tile an element is in, and a lower-case letter says where it is in that tile. */
  char order[5];
} tilewright_packed_layout;

/* Describes a packed k x n matrix. The functions that pack or load a matrix fill it in. You can also fill
 * one in yourself, to use bytes that were packed earlier. */
typedef struct tilewright_packed_rhs {
  /* The size of the matrix, and how it is packed. */
  tilewright_packed_layout layout;
  /* The packed bytes. They must be aligned to the size of an element, or to 4 bytes for i8. */
  const void* data;
  /* The number of those bytes. */
  size_t bytes;
} tilewright_packed_rhs;

/* Gives the bytes that a matrix takes when it is packed in `layout`. An invalid layout is refused. */
tilewright_status tilewright_packed_bytes(const tilewright_packed_layout* layout, size_t* bytes);

/* Frees the memory that a function such as tilewright_pack_rhs_f32 has allocated, and clears `packed`. Do
 * not call it on a matrix that is in your own memory or in a weights file. */
void tilewright_free_packed_rhs(tilewright_packed_rhs* packed);

/* A matmul that has been checked and planned once, by a function such as tilewright_prepare_matmul_f32. It
 * never changes, so threads may share it unless its context has a workspace. */
typedef struct tilewright_prepared_matmul tilewright_prepared_matmul;

/* Runs a prepared matmul, with the same bits as the ordinary call gives. For a packed rhs, `rhs` is its
 * `data`. Nothing is checked: each pointer must have the elements that its view had, a packed rhs must have
 * the same layout, and `out` must overlap no input. */
tilewright_status tilewright_run_prepared_matmul(const tilewright_prepared_matmul* prepared, const void* lhs,
                                                 const void* rhs, void* out);

/* Frees a prepared matmul, which may be null. */
void tilewright_free_prepared_matmul(tilewright_prepared_matmul* prepared);

/* `type` is that of the rhs, as in tilewright_matmul_bf16. */
#define TILEWRIGHT_DECLARE_MATMUL(type, kind, ...)                                                         \
  /* Multiplies an m x k lhs by a k x n rhs, applies `options`, and stores the m x n result in `out`. A    \
   * view of rank 3 is a batch, and one of rank 4 has two batch dimensions. The suffix is the type of the  \
   * rhs, and docs/matmul.md lists the types of lhs and out that go with it. */                            \
  tilewright_status tilewright_matmul_##type(                                                              \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out,                  \
      const tilewright_##kind##_options* options, const tilewright_context* context);                      \
  /* A matmul with a packed rhs, which saves packing it in every call. */                                  \
  tilewright_status tilewright_matmul_packed_##type(                                                       \
      const tilewright_view* lhs, const tilewright_packed_rhs* rhs, const tilewright_view* out,            \
      const tilewright_##kind##_options* options, const tilewright_context* context);                      \
  /* Checks the arguments of a matmul and decides how to run it, but computes nothing. The three views may \
   * have null data. The options are copied, but not the arrays that they point to. */                     \
  tilewright_status tilewright_prepare_matmul_##type(                                                      \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out,                  \
      const tilewright_##kind##_options* options, const tilewright_context* context,                       \
      tilewright_prepared_matmul** prepared);                                                              \
  /* Prepares a matmul with a packed rhs. */                                                               \
  tilewright_status tilewright_prepare_matmul_packed_##type(                                               \
      const tilewright_view* lhs, const tilewright_packed_rhs* rhs, const tilewright_view* out,            \
      const tilewright_##kind##_options* options, const tilewright_context* context,                       \
      tilewright_prepared_matmul** prepared);                                                              \
  /* A matmul whose operands are all packed into tiles, as in MLIR's linalg.mmt4d: `lhs[M,K,m,k] *         \
   * rhs[N,K,n,k]` is summed into `out[M,N,m,n]`. If `accumulate` is false, the old contents of `out` are  \
   * replaced. */                                                                                          \
  tilewright_status tilewright_mmt4d_##type(const tilewright_view* lhs, const tilewright_view* rhs,        \
                                            const tilewright_view* out, bool accumulate,                   \
                                            const tilewright_context* context);                            \
  /* Gives the size of the workspace that a matmul needs for the same arguments. The views may have null   \
   * data. */                                                                                              \
  tilewright_status tilewright_matmul_workspace_bytes_##type(                                              \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out,                  \
      const tilewright_##kind##_options* options, const tilewright_context* context, size_t* bytes);       \
  /* Gives the size of the workspace that a matmul with a packed rhs needs for the same arguments. The     \
   * views may have null data. */                                                                          \
  tilewright_status tilewright_matmul_packed_workspace_bytes_##type(                                       \
      const tilewright_view* lhs, const tilewright_packed_rhs* rhs, const tilewright_view* out,            \
      const tilewright_##kind##_options* options, const tilewright_context* context, size_t* bytes);       \
  /* Gives the size of the workspace that an mmt4d needs for the same arguments. The views may have null   \
   * data. */                                                                                              \
  tilewright_status tilewright_mmt4d_workspace_bytes_##type(                                               \
      const tilewright_view* lhs, const tilewright_view* rhs, const tilewright_view* out, bool accumulate, \
      const tilewright_context* context, size_t* bytes);                                                   \
  /* Writes the tile sizes m, n and k with which mmt4d is fastest on this CPU, for that type of lhs. */    \
  tilewright_status tilewright_preferred_tile_##type(tilewright_type lhs, int64_t tile[3]);                \
  /* Gives the tuned `[[matmul]]` rules for this type of rhs, in the order in which they are tried, and    \
   * writes their number to `count`. Those for other CPUs and instruction sets are listed too. */          \
  const tilewright_rule* tilewright_tuned_matmul_rules_##type(size_t* count);                              \
  /* Gives the layout that packing would choose on this CPU, for a k x n rhs. */                           \
  tilewright_status tilewright_preferred_layout_##type(int64_t k, int64_t n,                               \
                                                       tilewright_packed_layout* layout);                  \
  /* Packs a k x n matrix for this CPU, into new memory. Free it with tilewright_free_packed_rhs. */       \
  tilewright_status tilewright_pack_rhs_##type(                                                            \
      const tilewright_view* rhs, const tilewright_context* context, tilewright_packed_rhs* packed);       \
  /* Packs a matrix in the given layout, into your own memory. tilewright_packed_bytes gives the size      \
   * that it needs. */                                                                                     \
  tilewright_status tilewright_pack_rhs_into_##type(const tilewright_view* rhs,                            \
                                                    const tilewright_packed_layout* layout, void* memory,  \
                                                    size_t bytes, const tilewright_context* context);      \
  /* Packs `count` matrices that have the same k as one, side by side, into new memory. */                 \
  tilewright_status tilewright_pack_joined_rhs_##type(const tilewright_view* parts, size_t count,          \
                                                      const tilewright_context* context,                   \
                                                      tilewright_packed_rhs* packed);                      \
  /* Packs matrices side by side in the given layout, into your own memory. */                             \
  tilewright_status tilewright_pack_joined_rhs_into_##type(                                                \
      const tilewright_view* parts, size_t count, const tilewright_packed_layout* layout, void* memory,    \
      size_t bytes, const tilewright_context* context);                                                    \
  /* Copies column `columns[i]` of a packed matrix to row i of `out`. `columns` is an i32 vector. */       \
  tilewright_status tilewright_read_columns_##type(                                                        \
      const tilewright_packed_rhs* packed, const tilewright_view* columns, const tilewright_view* out);    \
  /* Copies a packed matrix, of any layout, back into a plain k x n matrix. */                             \
  tilewright_status tilewright_unpack_rhs_##type(const tilewright_packed_rhs* packed,                      \
                                                 const tilewright_view* out);

TILEWRIGHT_RHS_TYPES(TILEWRIGHT_DECLARE_MATMUL)
#undef TILEWRIGHT_DECLARE_MATMUL

#ifdef __cplusplus
}
#endif

#endif
