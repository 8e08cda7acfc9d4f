/* The C interface to weights files. Link tilewright_weights before tilewright.
 *
 * Each function does what its namesake in tilewright/weights.h does. Whatever one returns stays valid until
 * tilewright_weights_close, and must not be freed.
 */
#ifndef TILEWRIGHT_C_WEIGHTS_H
#define TILEWRIGHT_C_WEIGHTS_H

#include "tilewright/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilewright_weights tilewright_weights;

tilewright_status tilewright_weights_open(const char* path, tilewright_weights** weights);
tilewright_status tilewright_weights_from_bytes(const void* data, size_t bytes, tilewright_weights** weights);
void tilewright_weights_close(tilewright_weights* weights);

size_t tilewright_weights_tensor_count(const tilewright_weights* weights);
/* These two give null if there is no such tensor or key. */
const char* tilewright_weights_tensor_name(const tilewright_weights* weights, size_t index);
const char* tilewright_weights_metadata(const tilewright_weights* weights, const char* key);
bool tilewright_weights_is_packed(const tilewright_weights* weights, const char* name);
size_t tilewright_weights_repacked_bytes(const tilewright_weights* weights);

/* Gives the type and the shape that the file has. */
tilewright_status tilewright_weights_tensor(const tilewright_weights* weights, const char* name,
                                            tilewright_view* view);

#define TILEWRIGHT_DECLARE_RHS(type, ...)                                                              \
  tilewright_status tilewright_weights_rhs_##type(const tilewright_weights* weights, const char* name, \
                                                  const tilewright_context* context,                   \
                                                  tilewright_packed_rhs* packed);

TILEWRIGHT_RHS_TYPES(TILEWRIGHT_DECLARE_RHS)
#undef TILEWRIGHT_DECLARE_RHS

#ifdef __cplusplus
}
#endif

#endif
