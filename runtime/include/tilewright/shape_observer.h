/* Tells an app which shapes it multiplies, so that `tilewright tune --shapes` can tune for them, and which
 * rule each call takes. It works in C and in C++, and docs/tuning.md has an example. */
#ifndef TILEWRIGHT_SHAPE_OBSERVER_H
#define TILEWRIGHT_SHAPE_OBSERVER_H

#include <stdint.h>

#include "tilewright/rule.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Describes one matmul, in the words that a shape file uses. The strings stay valid for ever. */
typedef struct tilewright_matmul_shape {
  /* The rows of the lhs and of out. */
  int64_t m;
  /* The columns of the rhs and of out. */
  int64_t n;
  /* The columns of the lhs, and the rows of the rhs. */
  int64_t k;
  /* The number of matrices in the batch. */
  int64_t batch;
  /* The type of the lhs, such as "f32". With block-quantized weights, this is what the call turns it into:
   * "i8", or "f32" if it is kept as floats. */
  const char* lhs_type;
  /* The type of the rhs, or its block format, such as "q4_0". */
  const char* rhs_type;
  /* The form of the lhs, which is how it lies in memory: "plain", "transposed" or "strided". */
  const char* lhs;
  /* The form of the rhs, which may also be "packed". */
  const char* rhs;
  /* The elements from one row of the lhs to the next, or from one column to the next if it is transposed. */
  int64_t lhs_stride;
  /* The same for the rhs, or 0 if it is packed. */
  int64_t rhs_stride;
  /* The elements from one row of out to the next. */
  int64_t out_stride;
  /* The rule that the call takes. */
  const tilewright_rule* rule;
  /* The weights in a block, or 0 if the rhs is not block-quantized. */
  int32_t block_size;
  /* Whether a rhs of nbits4 or nbits8 has zero points. */
  bool zero_points;
  /* The type of a block-quantized rhs's scales, or "" for any other. */
  const char* scale_type;
} tilewright_matmul_shape;

/* A function that is told of each matmul, and the data that it needs. */
typedef struct tilewright_shape_observer {
  /* Called on the thread that calls matmul, before each matmul that is valid and not empty. */
  void (*observe)(void* user, const tilewright_matmul_shape* shape);
  /* Passed to `observe` as its first argument. */
  void* user;
} tilewright_shape_observer;

/* Sets the observer, in place of any earlier one. Null turns observing off. The struct is not copied, so
 * it must outlive every matmul that starts while it is set. */
void tilewright_observe_shapes(const tilewright_shape_observer* observer);

#ifdef __cplusplus
}
#endif

#endif
