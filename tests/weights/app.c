/* Loads a weights file from C, for pack_test.py. Prints the instruction set; the name of each packed matrix,
   with its product with the start of the f32 tensor "x"; and the bytes that were repacked. */
#include "c_api/check.h"
#include "tilewright/c_weights.h"

static void print_product(const tilewright_weights* weights, const char* name) {
  tilewright_view x;
  CHECK_OK(tilewright_weights_tensor(weights, "x", &x));
  CHECK(x.type == TILEWRIGHT_F32 && x.rank == 1);
  tilewright_packed_rhs rhs;
  const bool found = tilewright_weights_rhs_f32(weights, name, NULL, &rhs).code == TILEWRIGHT_OK ||
                     tilewright_weights_rhs_f16(weights, name, NULL, &rhs).code == TILEWRIGHT_OK;
  if (!found) CHECK_OK(tilewright_weights_rhs_i8(weights, name, NULL, &rhs));
  float out[256];
  CHECK(rhs.layout.k <= x.shape[0] && rhs.layout.n <= 256);
  const tilewright_view lhs = DENSE(x.data, F32, 1, rhs.layout.k), result = DENSE(out, F32, 1, rhs.layout.n);
  /* A zero point makes the result depend on the stored column sums. */
  const tilewright_quantized_options options = {
      .lhs.zero_point = {&(int32_t){100}, TILEWRIGHT_I32, 0, NULL, NULL}};
  CHECK_OK(rhs.layout.type == TILEWRIGHT_F32 ? tilewright_matmul_packed_f32(&lhs, &rhs, &result, NULL, NULL)
           : rhs.layout.type == TILEWRIGHT_F16
               ? tilewright_matmul_packed_f16(&lhs, &rhs, &result, NULL, NULL)
               : tilewright_matmul_packed_i8(&lhs, &rhs, &result, &options, NULL));
  printf("%s", name);
  for (int64_t i = 0; i < rhs.layout.n; ++i) printf(" %.0f", out[i]);
  printf("\n");
}

static void refuses_null_arguments(const tilewright_weights* weights) {
  tilewright_weights* none = NULL;
  tilewright_view view;
  CHECK_INVALID(tilewright_weights_open(NULL, &none), "weights: the path is null");
  CHECK_STATUS(tilewright_weights_from_bytes(NULL, 0, &none), TILEWRIGHT_BAD_FILE,
               "weights: the file in memory: it is truncated: it has only 0 bytes");
  CHECK_INVALID(tilewright_weights_tensor(none, "x", &view), "weights: the handle is null");
  CHECK_INVALID(tilewright_weights_tensor(weights, NULL, &view), "weights: the name is null");
  CHECK_INVALID(tilewright_weights_rhs_f32(weights, "x", NULL, NULL),
                "weights: the pointer to the result is null");
  CHECK(tilewright_weights_metadata(weights, "absent") == NULL);
  CHECK(tilewright_weights_tensor_name(weights, tilewright_weights_tensor_count(weights)) == NULL);
  tilewright_weights_close(none);
}

int main(int argc, char** argv) {
  printf("%s\n", tilewright_instruction_set());
  if (argc < 2) return 0;
  tilewright_weights* weights = NULL;
  CHECK_OK(tilewright_weights_open(argv[1], &weights));
  CHECK(strcmp(tilewright_weights_metadata(weights, "tilewright.format"), "1") == 0);
  for (size_t i = 0; i < tilewright_weights_tensor_count(weights); ++i) {
    const char* name = tilewright_weights_tensor_name(weights, i);
    if (tilewright_weights_is_packed(weights, name)) print_product(weights, name);
  }
  printf("%zu\n", tilewright_weights_repacked_bytes(weights));
  refuses_null_arguments(weights);
  tilewright_weights_close(weights);
  return 0;
}
