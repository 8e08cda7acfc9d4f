/* The C functions of the decoder, on numbers whose results are known. decoder_test.cpp tests the arithmetic.
 */
#include "tilewright/c_decoder.h"

#include <math.h>

#include "c_api/check.h"

static void test_rms_norm(void) {
  float x[] = {2, -2, 4, 4};
  const float weight[] = {1, 3};
  CHECK_OK(tilewright_rms_norm(&DENSE(x, F32, 2, 2), &DENSE(weight, F32, 2), &DENSE(x, F32, 2, 2), 0, NULL));
  CHECK_ARRAY(float, x, 1, -3, 1, 3);
  CHECK_INVALID(tilewright_rms_norm(&DENSE(x, F32, 2, 2), NULL, &DENSE(x, F32, 2, 2), 0, NULL),
                "rms_norm: weight is null");
  CHECK_INVALID(
      tilewright_rms_norm(&DENSE(x, F32, 2, 2), &DENSE(weight, F16, 2), &DENSE(x, F32, 2, 2), 0, NULL),
      "rms_norm: weight is f16 but must be f32 here");
}

static void test_rotary_embedding(void) {
  float x[] = {1, 2, 3, 4};
  const float quarter_turn[] = {0.785398163F, 0};
  const tilewright_view heads = DENSE(x, F32, 1, 1, 4);
  CHECK_OK(
      tilewright_rotary_embedding(&heads, &DENSE(quarter_turn, F32, 2), 2, TILEWRIGHT_PAIRS_HALVES, NULL));
  CHECK(fabsf(x[0] + 3) < 1e-6F && x[1] == 2 && fabsf(x[2] - 1) < 1e-6F && x[3] == 4);
  CHECK_INVALID(tilewright_rotary_embedding(&heads, &DENSE(quarter_turn, F32, 2), 0, 2, NULL),
                "rotary_embedding: 2 is not a way of pairing");
}

static void test_attention(void) {
  /* The keys are equal, so each query gets the mean of the values that it sees. */
  const float q[] = {1, 2};
  const uint16_t k[] = {0x3c00, 0x3c00}; /* 1 and 1 */
  const uint16_t v[] = {0x4000, 0x4400}; /* 2 and 4 */
  float o[2];
  const tilewright_view queries = DENSE(q, F32, 2, 1, 1), out = DENSE(o, F32, 2, 1, 1);
  const tilewright_view keys = DENSE(k, F16, 2, 1, 1), values = DENSE(v, F16, 2, 1, 1);
  tilewright_context context = {0};
  CHECK_OK(tilewright_attention_workspace_bytes_f16(&queries, &keys, &values, &out, NULL,
                                                    &context.workspace_bytes));
  context.workspace = malloc(context.workspace_bytes);
  CHECK_OK(tilewright_attention_f16(&queries, &keys, &values, &out, 0, true, &context));
  CHECK_ARRAY(float, o, 2, 3);
  CHECK_OK(tilewright_attention_f16(&queries, &keys, &values, &out, 0, false, NULL));
  CHECK_ARRAY(float, o, 3, 3);
  free(context.workspace);
  CHECK_INVALID(tilewright_attention_f32(&queries, &keys, &values, &out, 0, true, NULL),
                "attention: keys is f16 but must be f32 here");
  CHECK_INVALID(tilewright_attention_workspace_bytes_f16(&queries, &keys, &values, &out, NULL, NULL),
                "attention: bytes is null");
}

int main(void) {
  test_rms_norm();
  test_rotary_embedding();
  test_attention();
  return 0;
}
