/* Prints the tuned rules that it holds. Then it multiplies each number of rows that its arguments give,
 * prints the rule that the call took, and checks the result. */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/c_api.h>
#include <tilewright/shape_observer.h>

enum { kMostRows = 64, kColumns = 29, kDepth = 17 };

static void print_rule(const char* verb, const tilewright_rule* rule) {
  printf("%s %s %s:%d %s\n", verb, rule->is_tuned ? "tuned" : "stock", rule->file, rule->line, rule->when);
}

static void print_taken(void* user, const tilewright_matmul_shape* shape) {
  (void)user;
  print_rule("took", shape->rule);
}

static bool multiplies_exactly(int m) {
  static float a[kMostRows * kDepth], b[kDepth * kColumns], c[kMostRows * kColumns];
  for (int i = 0; i < m * kDepth; ++i) a[i] = (float)(i % 7 - 3);
  for (int i = 0; i < kDepth * kColumns; ++i) b[i] = (float)(i % 5 - 2);
  const int64_t shapes[][2] = {{m, kDepth}, {kDepth, kColumns}, {m, kColumns}};
  const tilewright_view lhs = {a, TILEWRIGHT_F32, 2, shapes[0], NULL};
  const tilewright_view rhs = {b, TILEWRIGHT_F32, 2, shapes[1], NULL};
  const tilewright_view out = {c, TILEWRIGHT_F32, 2, shapes[2], NULL};
  if (tilewright_matmul_f32(&lhs, &rhs, &out, NULL, NULL).code != TILEWRIGHT_OK) return false;
  for (int i = 0; i < m * kColumns; ++i) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) sum += a[i / kColumns * kDepth + k] * b[k * kColumns + i % kColumns];
    if (c[i] != sum) return false;
  }
  return true;
}

int main(int argc, char** argv) {
  size_t count = 0;
  const tilewright_rule* rules = tilewright_tuned_matmul_rules_f32(&count);
  for (size_t i = 0; i < count; ++i) print_rule("holds", &rules[i]);
  rules = tilewright_tuned_walk_rules_x32(&count);
  for (size_t i = 0; i < count; ++i) print_rule("walks", &rules[i]);

  static const tilewright_shape_observer observer = {print_taken, NULL};
  tilewright_observe_shapes(&observer);
  for (int i = 1; i < argc; ++i) {
    if (!multiplies_exactly((int)strtol(argv[i], NULL, 10))) return 1;
  }
  return 0;
}
