/* Prints its tuned rules for Q4_0. Then it multiplies each number of rows that its arguments give, prints
 * what the observer is told, and checks the result. */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/c_blocks.h>
#include <tilewright/shape_observer.h>

enum { kMostRows = 16, kColumns = 20, kDepth = 64, kBlock = 32 };

/* A Q4_0 block. Byte j holds the codes of weights j and j + 16, and a weight is its code less 8. */
typedef struct {
  uint16_t scale;
  uint8_t codes[kBlock / 2];
} Block;

static int code_at(int k, int n) { return (k * 7 + n * 3) % 16; }

static void print_shape(void* user, const tilewright_matmul_shape* s) {
  (void)user;
  printf("%d,%d,%d,%sx%s,%s,%s,%d,%s,%d %s:%d\n", (int)s->m, (int)s->n, (int)s->k, s->lhs_type, s->rhs_type,
         s->lhs, s->rhs, (int)s->block_size, s->scale_type, s->zero_points, s->rule->file, s->rule->line);
}

static bool multiplies_exactly(int m, const tilewright_block_rhs* rhs) {
  static float a[kMostRows * kDepth], c[kMostRows * kColumns];
  /* With 127 in each block, quantizing changes no value. */
  for (int i = 0; i < m * kDepth; ++i) a[i] = (float)(i % kBlock == 0 ? 127 : i % 7 - 3);
  const int64_t shapes[][2] = {{m, kDepth}, {m, kColumns}};
  const tilewright_view lhs = {a, TILEWRIGHT_F32, 2, shapes[0], NULL};
  const tilewright_view out = {c, TILEWRIGHT_F32, 2, shapes[1], NULL};
  if (tilewright_matmul_blocks(&lhs, rhs, &out, NULL, NULL).code != TILEWRIGHT_OK) return false;
  for (int i = 0; i < m * kColumns; ++i) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k)
      sum += a[i / kColumns * kDepth + k] * (float)(code_at(k, i % kColumns) - 8);
    if (c[i] != sum) return false;
  }
  return true;
}

int main(int argc, char** argv) {
  const tilewright_block_kernels* const kernels[] = {&tilewright_packing_kernels_q4_0, NULL};
  size_t count = 0;
  const tilewright_rule* rules = tilewright_tuned_matmul_rules_blocks(kernels[0], &count);
  for (size_t i = 0; i < count; ++i) printf("holds %s:%d\n", rules[i].file, rules[i].line);

  static Block blocks[kColumns][kDepth / kBlock];
  for (int n = 0; n < kColumns; ++n) {
    for (int k = 0; k < kDepth; ++k) {
      Block* block = &blocks[n][k / kBlock];
      block->scale = 0x3c00; /* 1 as an f16 */
      block->codes[k % 16] |= (uint8_t)(code_at(k, n) << (k % kBlock / 16 * 4));
    }
  }
  const tilewright_raw_blocks raw = {.layout = {.format = TILEWRIGHT_Q4_0, .k = kDepth, .n = kColumns},
                                     .data = blocks,
                                     .bytes = sizeof blocks};
  static tilewright_block_rhs rhs;
  if (tilewright_pack_blocks(kernels, &raw, 1, NULL, 0, NULL, &rhs).code != TILEWRIGHT_OK) return 1;

  static const tilewright_shape_observer observer = {print_shape, NULL};
  tilewright_observe_shapes(&observer);
  for (int i = 1; i < argc; ++i) {
    if (!multiplies_exactly((int)strtol(argv[i], NULL, 10), &rhs)) return 1;
  }
  return 0;
}
