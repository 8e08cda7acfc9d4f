/* The C interface to block-quantized matrices. The tests of tests/blocks check the arithmetic. */
#include "c_api/check.h"
#include "tilewright/c_blocks.h"

static const tilewright_block_kernels* const kForUse[] = {&tilewright_kernels_q4_0, &tilewright_kernels_q8_0,
                                                          NULL};
static const tilewright_block_kernels* const kForPacking[] = {
    &tilewright_kernels_q4_0,           &tilewright_packing_kernels_q4_0, &tilewright_packing_kernels_q8_0,
    &tilewright_packing_kernels_nbits8, &tilewright_kernels_q8_0,         NULL};

/* Two columns, whose scales are 1 and -2. They start with 1, 2 and with 3, 0, and then hold zeros. */
static const tilewright_raw_blocks* two_columns(void) {
  static uint8_t blocks[2][18];
  static const tilewright_raw_blocks raw = {
      .layout = {.format = TILEWRIGHT_Q4_0, .k = 32, .n = 2}, .data = blocks, .bytes = sizeof blocks};
  memset(blocks, 0x88, sizeof blocks);
  memcpy(blocks[0], (uint8_t[]){0x00, 0x3c, 0x89, 0x8a}, 4);
  memcpy(blocks[1], (uint8_t[]){0x00, 0xc0, 0x8b}, 3);
  return &raw;
}

/* Quantizing changes neither number, since the greater is 127. */
static const float kLhs[32] = {127, 10};

static void packs_parts_and_multiplies_with_an_epilogue(void) {
  const tilewright_raw_blocks parts[] = {*two_columns(), *two_columns()};
  tilewright_block_rhs rhs;
  CHECK_OK(tilewright_pack_blocks(kForPacking, parts, 2, NULL, 0, NULL, &rhs));
  CHECK(rhs.layout.format == TILEWRIGHT_Q4_0 && rhs.layout.k == 32 && rhs.layout.n == 4);
  CHECK(rhs.bytes == 288 && rhs.owns_data);

  float out[4];
  const float bias[] = {1, 2, 3, 800}, gate[] = {1, 1, 2, 3};
  const tilewright_view lhs = DENSE(kLhs, F32, 1, 32), result = DENSE(out, F32, 1, 4);
  CHECK_OK(tilewright_matmul_blocks(&lhs, &rhs, &result, NULL, NULL));
  CHECK_ARRAY(float, out, 147, -762, 147, -762);

  const tilewright_matmul_options options = {
      .epilogue = {.bias = DENSE(bias, F32, 4), .activation = TILEWRIGHT_RELU},
      .gate = DENSE(gate, F32, 1, 4)};
  tilewright_context context = {.threads = 1};
  size_t bytes = 0;
  CHECK_OK(tilewright_matmul_blocks_workspace_bytes(&lhs, &rhs, &result, &options, &context, &bytes));
  context.workspace = malloc(bytes + 1);
  context.workspace_bytes = bytes;
  CHECK_OK(tilewright_matmul_blocks(&lhs, &rhs, &result, &options, &context));
  CHECK_ARRAY(float, out, 148, 0, 300, 114);
  free(context.workspace);

  CHECK_OK(tilewright_matmul_blocks(&DENSE(kLhs, F32, 1, 1, 1, 32), &rhs, &DENSE(out, F32, 1, 1, 1, 4), NULL,
                                    NULL));
  CHECK_ARRAY(float, out, 147, -762, 147, -762);

  tilewright_free_block_rhs(&rhs);
  CHECK(rhs.data == NULL);
  CHECK_INVALID(tilewright_matmul_blocks(&lhs, &rhs, &result, NULL, NULL), "matmul: rhs holds no matrix");
  tilewright_free_block_rhs(&rhs);
  tilewright_free_block_rhs(NULL);
}

static void quantizes_into_our_memory_and_views_it(void) {
  float weights[2][32] = {{127, -3}, {5, -127}}, rows[1][32], plain[32][2];
  uint32_t memory[136];
  const tilewright_block_layout layout = {.format = TILEWRIGHT_Q8_0, .k = 32, .n = 2};
  const tilewright_view floats = {weights, TILEWRIGHT_F32, 2, INTS(32, 2), INTS(1, 32)};
  size_t bytes = 0;
  CHECK_OK(tilewright_packed_block_bytes(&layout, &bytes));
  CHECK(bytes == sizeof memory);
  tilewright_block_rhs rhs;
  CHECK_OK(tilewright_quantize_blocks(kForPacking, &floats, 1, &layout, memory, bytes, NULL, &rhs));
  CHECK(rhs.data == memory && !rhs.owns_data);
  tilewright_free_block_rhs(&rhs);

  CHECK_OK(tilewright_view_blocks(kForUse, &layout, memory, bytes, &rhs));
  CHECK_OK(tilewright_read_columns_blocks(&rhs, &DENSE(&(int32_t){1}, I32, 1), &DENSE(rows, F32, 1, 32)));
  CHECK_OK(tilewright_unpack_rhs_blocks(&rhs, &DENSE(plain, F32, 32, 2)));
  for (int i = 0; i < 32; ++i)
    CHECK(rows[0][i] == weights[1][i] && plain[i][0] == weights[0][i] && plain[i][1] == weights[1][i]);
  tilewright_free_block_rhs(&rhs);
}

static void packs_the_arrays_of_matmul_nbits(void) {
  const uint8_t codes[16] = {7, 1, 255, 255}, zero_point = 3;
  const float scale = 0.5F;
  const tilewright_raw_blocks raw = {
      {TILEWRIGHT_NBITS8, 2, 1, 16, true, true}, codes, 16, &scale, 4, &zero_point, 1};
  tilewright_block_rhs rhs;
  float plain[2];
  CHECK_OK(tilewright_pack_blocks(kForPacking, &raw, 1, NULL, 0, NULL, &rhs));
  CHECK(rhs.layout.block == 16 && rhs.layout.has_f32_scales && rhs.layout.has_zero_points);
  CHECK_OK(tilewright_unpack_rhs_blocks(&rhs, &DENSE(plain, F32, 2, 1)));
  CHECK_ARRAY(float, plain, 2, -1);
  tilewright_free_block_rhs(&rhs);
}

static void refuses_to_make_a_matrix_from_bad_arguments(void) {
  const tilewright_raw_blocks* raw = two_columns();
  const tilewright_block_layout other = {.format = TILEWRIGHT_Q6_K}, unknown = {.format = -1};
  tilewright_block_rhs rhs = {.bytes = 7};
  CHECK_STATUS(
      tilewright_pack_blocks(kForUse, raw, 1, NULL, 0, NULL, &rhs), TILEWRIGHT_UNSUPPORTED,
      "pack_blocks: the matrix is q4_0, which is not among the formats that the app named for packing");
  CHECK_STATUS(tilewright_view_blocks(kForUse, &other, NULL, 0, &rhs), TILEWRIGHT_UNSUPPORTED,
               "view_blocks: the matrix is q6_k, which is not among the formats that the app named");
  CHECK_INVALID(tilewright_view_blocks(kForUse, &unknown, NULL, 0, &rhs),
                "view_blocks: -1 is not a block format");
  CHECK_INVALID(tilewright_view_blocks(NULL, &other, NULL, 0, &rhs), "view_blocks: kernels is null");
  CHECK_INVALID(tilewright_view_blocks(kForUse, NULL, NULL, 0, &rhs), "view_blocks: layout is null");
  CHECK_INVALID(tilewright_pack_blocks(NULL, raw, 1, NULL, 0, NULL, &rhs), "pack_blocks: kernels is null");
  CHECK_INVALID(tilewright_pack_blocks(kForPacking, raw, 1, NULL, 0, NULL, NULL), "pack_blocks: rhs is null");
  CHECK_INVALID(tilewright_pack_blocks(kForPacking, NULL, 1, NULL, 0, NULL, &rhs),
                "pack_blocks: the list of parts is empty or null");
  CHECK_INVALID(tilewright_pack_blocks(kForPacking, raw, 1, NULL, 288, NULL, &rhs),
                "pack_blocks: the packed data is null or not aligned to 4 bytes");
  CHECK_INVALID(
      tilewright_quantize_blocks(kForPacking, &DENSE(kLhs, F32, 32), 1, &raw->layout, NULL, 0, NULL, &rhs),
      "quantize_blocks: a part has rank 1 but must have at least 2");
  CHECK_INVALID(
      tilewright_quantize_blocks(kForPacking, &DENSE(kLhs, F32, 32, 1), 1, NULL, NULL, 0, NULL, &rhs),
      "quantize_blocks: layout is null");
  CHECK_INVALID(tilewright_packed_block_bytes(&other, NULL), "packed_block_bytes: bytes is null");
  CHECK(rhs.bytes == 7);
}

static void refuses_to_use_a_matrix_with_bad_arguments(void) {
  tilewright_block_rhs rhs;
  CHECK_OK(tilewright_pack_blocks(kForPacking, two_columns(), 1, NULL, 0, NULL, &rhs));
  float out[64];
  const tilewright_view lhs = DENSE(kLhs, F32, 1, 32), result = DENSE(out, F32, 1, 2);
  CHECK_INVALID(tilewright_matmul_blocks(&lhs, NULL, &result, NULL, NULL), "matmul: rhs is null");
  CHECK_INVALID(tilewright_matmul_blocks(&DENSE(kLhs, I8, 1, 32), &rhs, &result, NULL, NULL),
                "matmul: lhs is i8 but must be f32, f16 or bf16, since rhs is block-quantized");
  CHECK_INVALID(tilewright_matmul_blocks_workspace_bytes(&lhs, &rhs, &result, NULL, NULL, NULL),
                "matmul: bytes is null");
  CHECK_INVALID(tilewright_unpack_rhs_blocks(&rhs, &DENSE(out, F16, 32, 2)),
                "unpack_rhs: out is f16 but must be f32 here");
  CHECK_INVALID(tilewright_read_columns_blocks(&rhs, &DENSE(kLhs, F32, 1), &DENSE(out, F32, 1, 32)),
                "read_columns: columns is f32 but must be i32 here");
  rhs.layout.n = 17;
  CHECK_INVALID(tilewright_matmul_blocks(&lhs, &rhs, &result, NULL, NULL),
                "matmul: the layout needs 576 bytes but there are 288");
  tilewright_free_block_rhs(&rhs);
}

int main(void) {
  packs_parts_and_multiplies_with_an_epilogue();
  quantizes_into_our_memory_and_views_it();
  packs_the_arrays_of_matmul_nbits();
  refuses_to_make_a_matrix_from_bad_arguments();
  refuses_to_use_a_matrix_with_bad_arguments();
  return 0;
}
