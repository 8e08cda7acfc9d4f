/* Tells an app the shapes that it multiplies, so that `tilewright tune --shapes` can tune for them. For C and
 * C++. */
#ifndef TILEWRIGHT_SHAPE_OBSERVER_H
#define TILEWRIGHT_SHAPE_OBSERVER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One row of a shape file, in its words. The strings last for ever. */
typedef struct tilewright_matmul_shape {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batch;
  const char* lhs_type; /* such as "f32" */
  const char* rhs_type;
  const char* lhs; /* "plain", "transposed", "strided" or "packed" */
  const char* rhs;
  /* In elements, between rows, or between the columns of a transposed operand. 0 for a packed one. */
  int64_t lhs_stride;
  int64_t rhs_stride;
  int64_t out_stride;
} tilewright_matmul_shape;

typedef struct tilewright_shape_observer {
  /* Runs on the caller's thread, before each valid matmul that is not empty. */
  void (*observe)(void* user, const tilewright_matmul_shape* shape);
  void* user;
} tilewright_shape_observer;

/* Replaces the observer; null turns it off. It must outlive every matmul that starts while it is set. */
void tilewright_observe_shapes(const tilewright_shape_observer* observer);

#ifdef __cplusplus
}
#endif

#endif
