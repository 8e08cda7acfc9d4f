/* Reads safetensors files, and the packed matrices that `tilewright pack` puts in them. Link
 * tilewright_weights before tilewright. docs/weights.md has the format.
 *
 * The strings, views and matrices that these functions return stay valid until tilewright_weights_close.
 * Do not free them. */
#ifndef TILEWRIGHT_C_WEIGHTS_H
#define TILEWRIGHT_C_WEIGHTS_H

#include "tilewright/c_api.h"
#include "tilewright/c_blocks.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An open weights file. Threads may share it. */
typedef struct tilewright_weights tilewright_weights;

/* Maps a file into memory. The file must not change while it is open. WebAssembly cannot map files, so
 * there it is read instead. On Windows, `path` is UTF-8. */
tilewright_status tilewright_weights_open(const char* path, tilewright_weights** weights);
/* Reads a file that is already in memory, without copying it. The bytes must stay valid, and start at a
 * multiple of 8. They are read fastest if they start at a multiple of 64. */
tilewright_status tilewright_weights_from_bytes(const void* data, size_t bytes, tilewright_weights** weights);
/* Closes the file, and frees any repacked matrices. Passing null does nothing. */
void tilewright_weights_close(tilewright_weights* weights);

/* The number of tensors in the file. */
size_t tilewright_weights_tensor_count(const tilewright_weights* weights);
/* The name at `index`, in sorted order, or null if there is none. */
const char* tilewright_weights_tensor_name(const tilewright_weights* weights, size_t index);
/* The value of a key in the file's metadata, or null if it is not there. */
const char* tilewright_weights_metadata(const tilewright_weights* weights, const char* key);
/* Whether the file has a tensor of this name. */
bool tilewright_weights_contains(const tilewright_weights* weights, const char* name);
/* Whether the tensor is a packed matrix that you read with a function such as tilewright_weights_rhs_f32. It
 * is false for a block-quantized one. */
bool tilewright_weights_is_packed(const tilewright_weights* weights, const char* name);
/* Whether the tensor is a block-quantized matrix, which you read with tilewright_weights_block_rhs. If it is,
 * and `layout` is not null, that gets its format and its size. */
bool tilewright_weights_block_layout(const tilewright_weights* weights, const char* name,
                                     tilewright_block_layout* layout);
/* The total size of the matrices that have been repacked so far. It stays 0 if the file was packed for
 * this CPU. */
size_t tilewright_weights_repacked_bytes(const tilewright_weights* weights);

/* Gives a view of a tensor that is not packed, with the type and the shape that it has in the file. */
tilewright_status tilewright_weights_tensor(const tilewright_weights* weights, const char* name,
                                            tilewright_view* view);

#define TILEWRIGHT_DECLARE_RHS(type, ...)                                                              \
  /* Gives a packed matrix of the suffix's type, ready for a matmul. If this CPU needs another layout, \
   * the first call repacks the matrix and keeps the copy. */                                          \
  tilewright_status tilewright_weights_rhs_##type(const tilewright_weights* weights, const char* name, \
                                                  const tilewright_context* context,                   \
                                                  tilewright_packed_rhs* packed);

TILEWRIGHT_RHS_TYPES(TILEWRIGHT_DECLARE_RHS)
#undef TILEWRIGHT_DECLARE_RHS

/* Gives a block-quantized matrix, ready for a matmul. It is used where it lies, on any CPU. `kernels` lists
 * the formats that it may have, and ends in a null pointer, as for tilewright_view_blocks. */
tilewright_status tilewright_weights_block_rhs(const tilewright_weights* weights,
                                               const tilewright_block_kernels* const* kernels,
                                               const char* name, tilewright_block_rhs* rhs);

#ifdef __cplusplus
}
#endif

#endif
