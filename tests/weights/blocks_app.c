/* Reads a weights file from C, for the tests of `tilewright pack`. For each block-quantized matrix, it prints
   a line with k, n and the name, and then the bytes of the n x k floats that the matrix stands for. */
#include "c_api/check.h"
#include "tilewright/c_weights.h"

#define TILEWRIGHT_ROW(format, ...) &tilewright_kernels_##format,
static const tilewright_block_kernels* const kAll[] = {TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW) NULL};
#undef TILEWRIGHT_ROW

static void print_matrix(const tilewright_weights* weights, const char* name,
                         tilewright_block_layout layout) {
  tilewright_block_rhs rhs;
  const tilewright_status unnamed =
      tilewright_weights_block_rhs(weights, (const tilewright_block_kernels*[]){NULL}, name, &rhs);
  CHECK(unnamed.code == TILEWRIGHT_UNSUPPORTED && strstr(unnamed.message, name) != NULL);
  CHECK_INVALID(tilewright_weights_block_rhs(weights, kAll, name, NULL),
                "weights: the pointer to the result is null");
  CHECK_OK(tilewright_weights_block_rhs(weights, kAll, name, &rhs));
  CHECK(rhs.layout.format == layout.format && !rhs.owns_data && (uintptr_t)rhs.data % 8 == 0);

  const size_t count = (size_t)(layout.k * layout.n);
  float* values = malloc((count + 1) * sizeof(float));
  const tilewright_view out = {values, TILEWRIGHT_F32, 2, INTS(layout.k, layout.n), INTS(1, layout.k)};
  CHECK_OK(tilewright_unpack_rhs_blocks(&rhs, &out));
  printf("%lld %lld %s\n", (long long)layout.k, (long long)layout.n, name);
  CHECK(fwrite(values, sizeof(float), count, stdout) == count);
  free(values);
}

int main(int argc, char** argv) {
  use_binary_streams();
  CHECK(argc == 2);
  tilewright_weights* weights = NULL;
  CHECK_OK(tilewright_weights_open(argv[1], &weights));
  for (size_t i = 0; i < tilewright_weights_tensor_count(weights); ++i) {
    const char* name = tilewright_weights_tensor_name(weights, i);
    CHECK(tilewright_weights_contains(weights, name));
    tilewright_block_layout layout;
    if (tilewright_weights_block_layout(weights, name, &layout)) {
      print_matrix(weights, name, layout);
    } else {
      tilewright_block_rhs rhs;
      CHECK(strstr(tilewright_weights_block_rhs(weights, kAll, name, &rhs).message, "not block-quantized") !=
            NULL);
    }
  }
  CHECK(!tilewright_weights_contains(weights, "absent") &&
        !tilewright_weights_block_layout(NULL, "absent", NULL));
  CHECK(tilewright_weights_repacked_bytes(weights) == 0);
  tilewright_weights_close(weights);
  return 0;
}
