/* The matmul functions, called from C. */
#include <math.h>

#include "c_api/check.h"

static const float kLhs[] = {1, 2, 3, -4, -5, -6}; /* 2x3 */
static const float kRhs[] = {1, 0, 0, 1, 2, -1};   /* 3x2; the product is 7, -1, -16, 1 */
static const uint8_t kQuantizedLhs[] = {255, 10, 0, 10, 11, 12};
static const int8_t kQuantizedRhs[] = {127, 0, 0, 1, -128, -1};

static void multiplies_every_type(void) {
  float out[4];
  const tilewright_view lhs = DENSE(kLhs, F32, 2, 3), result = DENSE(out, F32, 2, 2);
  CHECK_OK(tilewright_matmul_f32(&lhs, &DENSE(kRhs, F32, 3, 2), &result, NULL, NULL));
  CHECK_ARRAY(float, out, 7, -1, -16, 1);

  const uint16_t bf16[] = {0x4000, 0, 0xbf80}, f16[] = {0x4000, 0, 0xbc00}; /* 2, 0, -1 */
  uint16_t narrow[2];
  CHECK_OK(tilewright_matmul_bf16(&lhs, &DENSE(bf16, BF16, 3, 1), &DENSE(narrow, BF16, 2, 1), NULL, NULL));
  CHECK_ARRAY(uint16_t, narrow, 0xbf80, 0xc000);
  CHECK_OK(tilewright_matmul_f16(&lhs, &DENSE(f16, F16, 3, 1), &DENSE(narrow, F16, 2, 1), NULL, NULL));
  CHECK_ARRAY(uint16_t, narrow, 0xbc00, 0xc000);

  const double wide[] = {1e9, 1};
  double square[1];
  CHECK_OK(tilewright_matmul_f64(&DENSE(wide, F64, 1, 2), &DENSE(((double[]){1, 1}), F64, 2, 1),
                                 &DENSE(square, F64, 1, 1), NULL, NULL));
  CHECK_ARRAY(double, square, 1000000001);

  int32_t sums[4];
  CHECK_OK(tilewright_matmul_i8(&DENSE(kQuantizedLhs, U8, 2, 3), &DENSE(kQuantizedRhs, I8, 3, 2),
                                &DENSE(sums, I32, 2, 2), NULL, NULL));
  CHECK_ARRAY(int32_t, sums, 32385, 10, -266, -1);
}

static void applies_the_epilogue(void) {
  const float bias[] = {1, 2}, residual[] = {0, 10, 20, 0};
  float out[] = {1, 1, 1, 3};
  const tilewright_view lhs = DENSE(kLhs, F32, 2, 3), rhs = DENSE(kRhs, F32, 3, 2),
                        result = DENSE(out, F32, 2, 2);
  const tilewright_matmul_options all = {.alpha = &(double){2},
                                         .beta = -1,
                                         .epilogue = {DENSE(bias, F32, 2), DENSE(residual, F32, 2, 2),
                                                      TILEWRIGHT_RELU, &(double){-5}, &(double){12}}};
  CHECK_OK(tilewright_matmul_f32(&lhs, &rhs, &result, &all, NULL));
  CHECK_ARRAY(float, out, 12, 9, 0, 1);

  const tilewright_activation activations[] = {TILEWRIGHT_GELU_ERF, TILEWRIGHT_GELU_TANH, TILEWRIGHT_SILU};
  const double at_one[] = {0.8413447, 0.8411920, 0.7310586};
  for (int i = 0; i < 3; ++i) {
    const tilewright_matmul_options options = {.epilogue.activation = activations[i]};
    CHECK_OK(tilewright_matmul_f32(&lhs, &rhs, &result, &options, NULL));
    CHECK(fabs(out[3] - at_one[i]) < 1e-5);
  }
}

static void multiplies_batches_with_strides(void) {
  float out[4];
  const tilewright_view one_column_each = {kRhs, TILEWRIGHT_F32, 3, INTS(2, 3, 1), INTS(1, 2, 1)};
  const tilewright_view broadcast = {kLhs, TILEWRIGHT_F32, 3, INTS(2, 2, 3), INTS(0, 3, 1)};
  CHECK_OK(tilewright_matmul_f32(&broadcast, &one_column_each, &DENSE(out, F32, 2, 2, 1), NULL, NULL));
  CHECK_ARRAY(float, out, 7, -16, -1, 1);
}

static void runs_quantized_layers(void) {
  tilewright_packed_rhs packed;
  CHECK_OK(tilewright_pack_rhs_i8(&DENSE(kQuantizedRhs, I8, 3, 2), NULL, &packed));
  const float half = 0.5F, two = 2, column_scales[] = {1, 4};
  const int32_t ten = 10, hundred = 100, column_zeros[] = {0, 1}, bias[] = {0, 3};
  tilewright_quantized_options options = {
      .lhs = {{&half, TILEWRIGHT_F32, 0, NULL, NULL}, {&ten, TILEWRIGHT_I32, 0, NULL, NULL}},
      .rhs = {DENSE(column_scales, F32, 2), DENSE(column_zeros, I32, 2)},
      .epilogue.bias = DENSE(bias, I32, 2)};
  const tilewright_view lhs = DENSE(kQuantizedLhs, U8, 2, 3);
  float out[4];
  CHECK_OK(tilewright_matmul_packed_i8(&lhs, &packed, &DENSE(out, F32, 2, 2), &options, NULL));
  CHECK_ARRAY(float, out, 16197.5F, -444, -128, -2);

  uint8_t bytes[4];
  options.out = (tilewright_quantization){{&two, TILEWRIGHT_F32, 0, NULL, NULL},
                                          {&hundred, TILEWRIGHT_I32, 0, NULL, NULL}};
  CHECK_OK(tilewright_matmul_packed_i8(&lhs, &packed, &DENSE(bytes, U8, 2, 2), &options, NULL));
  CHECK_ARRAY(uint8_t, bytes, 255, 0, 36, 99);

  /* As u8, the negative row would become zeros. */
  const tilewright_quantized_options as_i8 = {.quantize_to_i8 = true}, found = {.find_lhs_scale = true};
  CHECK_OK(
      tilewright_matmul_packed_i8(&DENSE(kLhs, F32, 2, 3), &packed, &DENSE(out, F32, 2, 2), &as_i8, NULL));
  CHECK_ARRAY(float, out, -257, -1, 260, 1);
  CHECK_OK(
      tilewright_matmul_packed_i8(&DENSE(kLhs, F32, 2, 3), &packed, &DENSE(out, F32, 2, 2), &found, NULL));
  CHECK(fabsf(out[2] - 260) < 4);
  tilewright_free_packed_rhs(&packed);
  CHECK(packed.data == NULL);
}

static void works_in_the_callers_memory(void) {
  static float memory[1 << 12];
  static char workspace[1 << 20];
  tilewright_packed_rhs packed = {.data = memory};
  CHECK_OK(tilewright_preferred_layout_f32(3, 2, &packed.layout));
  CHECK_OK(tilewright_packed_bytes(&packed.layout, &packed.bytes));
  CHECK(packed.bytes <= sizeof memory);
  CHECK_OK(tilewright_pack_rhs_into_f32(&DENSE(kRhs, F32, 3, 2), &packed.layout, memory, packed.bytes, NULL));

  float out[4], back[6];
  tilewright_context context = {.threads = 1, .workspace = workspace};
  CHECK_OK(tilewright_matmul_packed_workspace_bytes_f32(
      &DENSE(NULL, F32, 2, 3), &packed, &DENSE(NULL, F32, 2, 2), NULL, &context, &context.workspace_bytes));
  CHECK(context.workspace_bytes <= sizeof workspace);
  CHECK_OK(
      tilewright_matmul_packed_f32(&DENSE(kLhs, F32, 2, 3), &packed, &DENSE(out, F32, 2, 2), NULL, &context));
  CHECK_ARRAY(float, out, 7, -1, -16, 1);
  CHECK_OK(tilewright_unpack_rhs_f32(&packed, &DENSE(back, F32, 3, 2)));
  CHECK_ARRAY(float, back, 1, 0, 0, 1, 2, -1);

  static float square[300 * 300], product[300 * 300];
  const tilewright_view large = DENSE(square, F32, 300, 300), large_out = DENSE(product, F32, 300, 300);
  size_t needed = 0;
  CHECK_OK(tilewright_matmul_workspace_bytes_f32(&large, &large, &large_out, NULL, &context, &needed));
  context.workspace_bytes = 1;
  CHECK(needed > 1 && tilewright_matmul_f32(&large, &large, &large_out, NULL, &context).code ==
                          TILEWRIGHT_WORKSPACE_TOO_SMALL);
}

static void multiplies_tiles(void) {
  int64_t tile[3] = {0};
  CHECK_OK(tilewright_preferred_tile_f32(TILEWRIGHT_F32, tile));
  CHECK(tile[0] > 0 && tile[1] > 0 && tile[2] > 0);
  float out[] = {100, 100, 100, 100};
  const tilewright_view tiles = DENSE(kLhs, F32, 1, 1, 2, 3), result = DENSE(out, F32, 1, 1, 2, 2);
  size_t bytes = SIZE_MAX;
  CHECK_OK(tilewright_mmt4d_workspace_bytes_f32(&tiles, &tiles, &result, true, NULL, &bytes));
  CHECK(bytes != SIZE_MAX);
  CHECK_OK(tilewright_mmt4d_f32(&tiles, &tiles, &result, true, NULL));
  CHECK_ARRAY(float, out, 114, 68, 68, 177);
  CHECK_OK(tilewright_mmt4d_f32(&tiles, &tiles, &result, false, NULL));
  CHECK_ARRAY(float, out, 14, -32, -32, 77);
}

static void runs_a_decoders_layers(void) {
  float out[] = {1, 2, 3, -4};
  const tilewright_view lhs = DENSE(kLhs, F32, 2, 3), rhs = DENSE(kRhs, F32, 3, 2),
                        result = DENSE(out, F32, 2, 2);
  const tilewright_matmul_options gated = {.epilogue.activation = TILEWRIGHT_RELU, .gate = result};
  CHECK_OK(tilewright_matmul_f32(&lhs, &rhs, &result, &gated, NULL));
  CHECK_ARRAY(float, out, 7, 0, 0, -4);

  const tilewright_view each_row = DENSE(kLhs, F32, 2, 1, 1, 3);
  const tilewright_view each_column = {kRhs, TILEWRIGHT_F32, 3, INTS(2, 3, 1), INTS(1, 2, 1)};
  CHECK_OK(tilewright_matmul_f32(&each_row, &each_column, &DENSE(out, F32, 2, 2, 1, 1), NULL, NULL));
  CHECK_ARRAY(float, out, 7, -1, -16, 1);

  const tilewright_view parts[] = {rhs, DENSE(kLhs, F32, 3, 1)};
  const int32_t columns[] = {2, 0};
  float rows[6];
  tilewright_packed_rhs packed;
  CHECK_OK(tilewright_pack_joined_rhs_f32(parts, 2, NULL, &packed));
  CHECK_OK(tilewright_read_columns_f32(&packed, &DENSE(columns, I32, 2), &DENSE(rows, F32, 2, 3)));
  CHECK_ARRAY(float, rows, 1, 2, 3, 1, 0, 2);
  CHECK_INVALID(tilewright_read_columns_f32(&packed, &DENSE(kLhs, F32, 2), &DENSE(rows, F32, 2, 3)),
                "read_columns: columns is f32 but must be i32 here");
  tilewright_free_packed_rhs(&packed);

  const tilewright_packed_layout by_rows = {TILEWRIGHT_F32, 3, 3, 1, 3, "NKnk"};
  float joined[9];
  CHECK_OK(tilewright_pack_joined_rhs_into_f32(parts, 2, &by_rows, joined, sizeof joined, NULL));
  CHECK_ARRAY(float, joined, 1, 0, 1, 0, 1, 2, 2, -1, 3);
  CHECK_INVALID(tilewright_pack_joined_rhs_f32(NULL, 2, NULL, &packed), "pack_rhs: rhs is null");
}

static void runs_prepared_calls(void) {
  const tilewright_view lhs = DENSE(NULL, F32, 2, 3), rhs = DENSE(kRhs, F32, 3, 2),
                        result = DENSE(NULL, F32, 2, 2);
  float out[4] = {0}, ordinary[4] = {0};
  CHECK_OK(tilewright_matmul_f32(&DENSE(kLhs, F32, 2, 3), &rhs, &DENSE(ordinary, F32, 2, 2), NULL, NULL));
  tilewright_prepared_matmul* prepared = NULL;
  CHECK_OK(tilewright_prepare_matmul_f32(&lhs, &rhs, &result, NULL, NULL, &prepared));
  CHECK_OK(tilewright_run_prepared_matmul(prepared, kLhs, kRhs, out));
  CHECK_ARRAY(float, out, ordinary[0], ordinary[1], ordinary[2], ordinary[3]);
  tilewright_free_prepared_matmul(prepared);

  tilewright_packed_rhs packed;
  CHECK_OK(tilewright_pack_rhs_f32(&rhs, NULL, &packed));
  const tilewright_matmul_options adding = {.beta = 1};
  CHECK_OK(tilewright_prepare_matmul_packed_f32(&lhs, &packed, &result, &adding, NULL, &prepared));
  CHECK_OK(tilewright_run_prepared_matmul(prepared, kLhs, packed.data, out));
  CHECK_ARRAY(float, out, 2 * ordinary[0], 2 * ordinary[1], 2 * ordinary[2], 2 * ordinary[3]);
  tilewright_free_prepared_matmul(prepared);
  tilewright_free_packed_rhs(&packed);

  prepared = NULL;
  CHECK_INVALID(tilewright_prepare_matmul_f32(&lhs, &lhs, &result, NULL, NULL, &prepared),
                "matmul: lhs is 2x3 but rhs is 2x3");
  CHECK(prepared == NULL);
  CHECK_INVALID(tilewright_prepare_matmul_f32(&lhs, &rhs, &result, NULL, NULL, NULL),
                "matmul: prepared is null");
  CHECK_INVALID(tilewright_run_prepared_matmul(NULL, kLhs, kRhs, out),
                "matmul: this call has not been prepared");
  tilewright_free_prepared_matmul(NULL);
}

static void refuses_what_cpp_would_not_compile(void) {
  float out[4] = {0};
  const tilewright_view lhs = DENSE(kLhs, F32, 2, 3), rhs = DENSE(kRhs, F32, 3, 2),
                        result = DENSE(out, F32, 2, 2);
  CHECK_INVALID(tilewright_matmul_f32(&lhs, NULL, &result, NULL, NULL), "matmul: rhs is null");
  CHECK_INVALID(tilewright_matmul_packed_f32(&lhs, NULL, &result, NULL, NULL), "matmul: rhs is null");
  CHECK_INVALID(tilewright_matmul_f64(&lhs, &rhs, &result, NULL, NULL),
                "matmul: rhs is f32 but must be f64 here");
  CHECK_INVALID(tilewright_matmul_f32(&lhs, &rhs, &DENSE(out, I32, 2, 2), NULL, NULL),
                "matmul: cannot multiply f32 by f32 into i32");
  CHECK_INVALID(tilewright_matmul_f32(&DENSE(kLhs, F32, 6), &rhs, &result, NULL, NULL),
                "matmul: lhs has rank 1 but must have at least 2");
  CHECK_INVALID(tilewright_matmul_f32(&lhs, &rhs, &result,
                                      &(tilewright_matmul_options){.epilogue.activation = 9}, NULL),
                "matmul: 9 is not an activation");
  CHECK_INVALID(tilewright_matmul_workspace_bytes_f32(&lhs, &rhs, &result, NULL, NULL, NULL),
                "matmul: bytes is null");
  CHECK_INVALID(tilewright_matmul_i8(&lhs, &DENSE(kQuantizedRhs, I8, 3, 2), &result,
                                     &(tilewright_quantized_options){.rhs.scale = DENSE(out, I32, 2)}, NULL),
                "matmul: rhs.scale is i32 but must be f32 here");
  const tilewright_packed_rhs too_short = {{TILEWRIGHT_F32, 3, 2, 1, 4, "NKnk"}, kRhs, sizeof kRhs};
  CHECK_INVALID(tilewright_matmul_packed_f32(&lhs, &too_short, &result, NULL, NULL),
                "matmul: the layout needs 48 bytes but there are 24");
  CHECK_ARRAY(float, out, 0, 0, 0, 0);
}

int main(void) {
  multiplies_every_type();
  applies_the_epilogue();
  multiplies_batches_with_strides();
  runs_quantized_layers();
  works_in_the_callers_memory();
  multiplies_tiles();
  runs_a_decoders_layers();
  runs_prepared_calls();
  refuses_what_cpp_would_not_compile();
  return 0;
}
