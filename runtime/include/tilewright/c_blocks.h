/* Block-quantized weights as the rhs of a matmul, in C. Each function does what the C++ function of the same
 * name does. docs/c.md has an example, and docs/blocks.md describes the formats.
 *
 * A function that makes a matrix takes `kernels`, a list of the formats that the matrix may have, which ends
 * in a null pointer. An app links the kernels of just those. The matrix remembers which are its own, so the
 * functions that use it are the same for every format. */
#ifndef TILEWRIGHT_C_BLOCKS_H
#define TILEWRIGHT_C_BLOCKS_H

#include "tilewright/block_formats.h"
#include "tilewright/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TILEWRIGHT_ROW(name, NAME) TILEWRIGHT_##NAME,
/* How weights are quantized: as one of GGUF's types, or as ONNX Runtime's MatMulNBits with 4 or 8 bits. */
enum { TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW
typedef int tilewright_block_format;

/* The kernels of one format. */
typedef struct tilewright_block_kernels tilewright_block_kernels;

/* Microsoft's compiler must be told which data is in a DLL, and it can only use the library as one. */
#ifdef _MSC_VER
#define TILEWRIGHT_EXTERN_DATA extern __declspec(dllimport)
#else
#define TILEWRIGHT_EXTERN_DATA extern
#endif

#define TILEWRIGHT_DECLARE_KERNELS(format, ...)                                      \
  /* The kernels that use a matrix of the suffix's format once it is packed. */      \
  TILEWRIGHT_EXTERN_DATA const tilewright_block_kernels tilewright_kernels_##format; \
  /* The kernels that use the suffix's format, pack it and quantize to it. */        \
  TILEWRIGHT_EXTERN_DATA const tilewright_block_kernels tilewright_packing_kernels_##format;

TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_DECLARE_KERNELS)
#undef TILEWRIGHT_DECLARE_KERNELS
#undef TILEWRIGHT_EXTERN_DATA

/* Describes a block-quantized k x n matrix. Its packed bytes are the same for every CPU. */
typedef struct tilewright_block_layout {
  /* How the weights are quantized. */
  tilewright_block_format format;
  /* The rows of the matrix. For a GGUF format, they must be whole blocks. */
  int64_t k;
  /* The columns of the matrix. */
  int64_t n;
  /* The weights in a block of nbits4 or nbits8, which is a power of two from 16. Leave it 0 for the
   * others. */
  int32_t block;
  /* Whether the scales of nbits4 or nbits8 are f32. All other scales are f16. */
  bool has_f32_scales;
  /* Whether each block of nbits4 or nbits8 has a zero point of its own. */
  bool has_zero_points;
} tilewright_block_layout;

/* A block-quantized k x n matrix as a model's file keeps it: n rows, each of which holds k weights. Its
 * arrays may have any alignment, and each must have exactly the size that the layout implies. */
typedef struct tilewright_raw_blocks {
  /* The size and the format of the matrix. */
  tilewright_block_layout layout;
  /* The bytes of a GGUF tensor. For nbits4 and nbits8, they are the codes that MatMulNBits calls B, in which
   * the last block of a row is whole even if k ends within it. */
  const void* data;
  /* The size of `data`. */
  size_t bytes;
  /* Only for nbits4 and nbits8: a scale for each block of each row. */
  const void* scales;
  /* The size of `scales`. */
  size_t scale_bytes;
  /* Only if the layout has zero points: one for each block of each row. With nbits4, two share a byte, the
   * first in its low half, and each row starts a new byte. */
  const void* zero_points;
  /* The size of `zero_points`. */
  size_t zero_point_bytes;
} tilewright_raw_blocks;

/* A packed, block-quantized matrix. The functions that pack, view or load one fill it in. It never changes,
 * so threads may share it. */
typedef struct tilewright_block_rhs {
  /* The size and the format of the matrix. */
  tilewright_block_layout layout;
  /* The packed bytes. */
  const void* data;
  /* The number of those bytes. */
  size_t bytes;
  /* The kernels of its format. */
  const tilewright_block_kernels* kernels;
  /* Whether the library allocated `data` for this matrix, so that tilewright_free_block_rhs frees it. */
  bool owns_data;
} tilewright_block_rhs;

/* Gives the bytes that a block-quantized matrix takes when it is packed. An invalid layout is refused. */
tilewright_status tilewright_packed_block_bytes(const tilewright_block_layout* layout, size_t* bytes);

/* Uses bytes that were packed earlier, without copying them, so they must outlive `rhs`. They must be
 * aligned to 4 bytes, and are read fastest if they start at a multiple of 64. */
tilewright_status tilewright_view_blocks(const tilewright_block_kernels* const* kernels,
                                         const tilewright_block_layout* layout, const void* data,
                                         size_t bytes, tilewright_block_rhs* rhs);

/* Packs `count` matrices as one, side by side. Their layouts may differ only in n. No value changes. If
 * `memory` is null and `bytes` is 0, the result is in new memory. Otherwise it is in yours, which must be
 * large enough for the columns of all the parts, and be aligned as for tilewright_view_blocks. */
tilewright_status tilewright_pack_blocks(const tilewright_block_kernels* const* kernels,
                                         const tilewright_raw_blocks* parts, size_t count, void* memory,
                                         size_t bytes, const tilewright_context* context,
                                         tilewright_block_rhs* rhs);

/* Quantizes `count` matrices of f32, f16 or bf16, and packs them as tilewright_pack_blocks does. Each has
 * the layout's k rows, and their columns add up to its n. It refuses a NaN, an infinity, a weight so large
 * that its scale would overflow, and the formats q4_k, q5_k and q6_k. A block may be up to 4096 weights. */
tilewright_status tilewright_quantize_blocks(const tilewright_block_kernels* const* kernels,
                                             const tilewright_view* parts, size_t count,
                                             const tilewright_block_layout* layout, void* memory,
                                             size_t bytes, const tilewright_context* context,
                                             tilewright_block_rhs* rhs);

/* Frees any memory that the matrix owns, and clears it. `rhs` may be null. */
void tilewright_free_block_rhs(tilewright_block_rhs* rhs);

/* A matmul with a block-quantized rhs. The lhs, `out` and the bias are each f32, f16 or bf16. A row of `out`
 * has the same bits however many other rows and threads the call has. */
tilewright_status tilewright_matmul_blocks(const tilewright_view* lhs, const tilewright_block_rhs* rhs,
                                           const tilewright_view* out,
                                           const tilewright_matmul_options* options,
                                           const tilewright_context* context);

/* Gives the size of the workspace that such a matmul needs. The views may have null data. */
tilewright_status tilewright_matmul_blocks_workspace_bytes(const tilewright_view* lhs,
                                                           const tilewright_block_rhs* rhs,
                                                           const tilewright_view* out,
                                                           const tilewright_matmul_options* options,
                                                           const tilewright_context* context, size_t* bytes);

/* Stores column `columns[i]` of the k x n matrix in row i of `out`. `columns` is a vector of i32, and `out`
 * is f32. A file keeps weights as n x k, so these are its rows, such as a model's embeddings. */
tilewright_status tilewright_read_columns_blocks(const tilewright_block_rhs* rhs,
                                                 const tilewright_view* columns, const tilewright_view* out);

/* Stores the values that the codes stand for in a plain k x n matrix of f32. */
tilewright_status tilewright_unpack_rhs_blocks(const tilewright_block_rhs* rhs, const tilewright_view* out);

/* Gives the tuned `[[matmul]]` rules for one format, such as that of `&tilewright_kernels_q4_0`, in the order
 * in which they are tried, and writes their number to `count`. */
const tilewright_rule* tilewright_tuned_matmul_rules_blocks(const tilewright_block_kernels* kernels,
                                                            size_t* count);

#ifdef __cplusplus
}
#endif

#endif
