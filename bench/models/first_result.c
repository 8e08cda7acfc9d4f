/* A whole app: it maps MiniLM's weights file, runs 16 tokens, and prints the first number of the result.
 * FIND_WEIGHTS and RUN are those functions of the model's header, which the command line includes. */
#include <stdio.h>
#include <tilewright/c_weights.h>

enum { kTokens = 16, kWidth = 384 };

int main(int argc, char** argv) {
  static int64_t ids[kTokens], mask[kTokens], types[kTokens];
  static float states[kTokens * kWidth];
  for (int i = 0; i < kTokens; ++i) {
    ids[i] = 1000 + i;
    mask[i] = 1;
  }
  tilewright_weights* file = NULL;
  tilewright_status status = tilewright_weights_open(argc == 2 ? argv[1] : NULL, &file);
#ifdef RUN
  const int64_t shape[] = {1, kTokens, kWidth};
  const void* prepared = NULL;
  if (status.code == TILEWRIGHT_OK) status = FIND_WEIGHTS(file, &prepared);
  if (status.code == TILEWRIGHT_OK)
    status = RUN(prepared, ids, shape, mask, shape, types, shape, states, shape, NULL);
#endif
  if (status.code != TILEWRIGHT_OK) {
    fprintf(stderr, "%s\n", status.message);
    return 1;
  }
  printf("%.9g\n", states[0]);
  fflush(stdout);
  tilewright_weights_close(file);
  return 0;
}
