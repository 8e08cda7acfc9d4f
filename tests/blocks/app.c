/* Packs a matrix and multiplies by it, for oracles_test.py.
 *
 *   app FORMAT K N BLOCK HAS_F32_SCALES HAS_ZERO_POINTS M TYPE BYTES SCALE_BYTES ZERO_POINT_BYTES
 *
 * It reads three arrays of those sizes, and then an M x K lhs of f32. If TYPE is "raw", the arrays are raw
 * blocks, and otherwise the first is N x K floats of that type. It writes f32s: the K x N matrix, the product
 * with the lhs kept as floats, and the product with the lhs quantized. */
#include "c_api/check.h"
#include "tilewright/c_blocks.h"

#define NAME_OF(name, ...) #name,
#define KERNELS_OF(name, ...) &tilewright_packing_kernels_##name,
static const char* const kFormats[] = {TILEWRIGHT_BLOCK_FORMATS(NAME_OF) NULL};
static const char* const kTypes[] = {TILEWRIGHT_ELEMENT_TYPES(NAME_OF) "raw", NULL};
static const tilewright_block_kernels* const kKernels[] = {TILEWRIGHT_BLOCK_FORMATS(KERNELS_OF) NULL};

static int index_of(const char* const* names, const char* name) {
  int index = 0;
  while (strcmp(names[index], name) != 0) CHECK(names[++index] != NULL);
  return index;
}

static void* read_input(size_t bytes) {
  void* data = malloc(bytes + 1);
  CHECK(data != NULL && fread(data, 1, bytes, stdin) == bytes);
  return data;
}

static void write_output(const float* floats, int64_t count) {
  CHECK(fwrite(floats, sizeof(float), (size_t)count, stdout) == (size_t)count);
}

int main(int argc, char** argv) {
  use_binary_streams();
  CHECK(argc == 12);
  long numbers[12];
  for (int i = 0; i < argc; ++i) numbers[i] = strtol(argv[i], NULL, 10);
  const int64_t k = numbers[2], n = numbers[3], m = numbers[7];
  const tilewright_block_layout layout = {
      index_of(kFormats, argv[1]), k, n, (int32_t)numbers[4], numbers[5] != 0, numbers[6] != 0};
  void* arrays[4];
  for (int i = 0; i < 3; ++i) arrays[i] = read_input(numbers[9 + i]);
  arrays[3] = read_input((size_t)(m * k) * sizeof(float));

  tilewright_block_rhs rhs;
  if (strcmp(argv[8], "raw") == 0) {
    const tilewright_raw_blocks raw = {layout,      arrays[0], numbers[9], arrays[1],
                                       numbers[10], arrays[2], numbers[11]};
    CHECK_OK(tilewright_pack_blocks(kKernels, &raw, 1, NULL, 0, NULL, &rhs));
  } else {
    const tilewright_view floats = {arrays[0], index_of(kTypes, argv[8]), 2, INTS(k, n), INTS(1, k)};
    CHECK_OK(tilewright_quantize_blocks(kKernels, &floats, 1, &layout, NULL, 0, NULL, &rhs));
  }

  float* out = malloc((size_t)((k + m) * n) * sizeof(float));
  CHECK(out != NULL);
  CHECK_OK(tilewright_unpack_rhs_blocks(&rhs, &DENSE(out, F32, k, n)));
  write_output(out, k * n);
  for (int i = 0; i < 2; ++i) {
    const tilewright_matmul_options options = {.keep_float_lhs = i == 0};
    CHECK_OK(
        tilewright_matmul_blocks(&DENSE(arrays[3], F32, m, k), &rhs, &DENSE(out, F32, m, n), &options, NULL));
    write_output(out, m * n);
  }
  tilewright_free_block_rhs(&rhs);
  for (int i = 0; i < 4; ++i) free(arrays[i]);
  free(out);
  return 0;
}
