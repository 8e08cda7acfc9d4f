/* Runs the network of network.mlir on a batch, and compares it with plain loops. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "network.h"

enum { kBatch = 5, kFeatures = 64, kHidden = 32, kScores = 10 };

static float x[kBatch * kFeatures], scores[kBatch * kScores];
static float w1[kFeatures * kHidden], b1[kHidden], w2[kHidden * kScores], b2[kScores];

static int failed(tilewright_status status) {
  if (status.code != TILEWRIGHT_OK) fprintf(stderr, "%s\n", status.message);
  return status.code != TILEWRIGHT_OK;
}

static void make_up(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = (float)((i * 37 + count) % 23 - 11) / 16;
}

static float plain_score(int row, int score) {
  float sum = b2[score];
  for (int unit = 0; unit < kHidden; ++unit) {
    float hidden = b1[unit];
    for (int i = 0; i < kFeatures; ++i) hidden += x[row * kFeatures + i] * w1[i * kHidden + unit];
    sum += fmaxf(hidden, 0) * w2[unit * kScores + score];
  }
  return sum;
}

int main(void) {
  make_up(x, kBatch * kFeatures);
  make_up(w1, kFeatures * kHidden);
  make_up(b1, kHidden);
  make_up(w2, kHidden * kScores);
  make_up(b2, kScores);

  /* Once: pack the weights. */
  size_t bytes = 0;
  if (failed(network_forward_prepared_bytes(w1, b1, w2, b2, &bytes, NULL))) return 1;
  void* weights = malloc(bytes);

  /* Then any number of calls, from any threads. */
  const int64_t x_shape[] = {kBatch, kFeatures};
  int64_t scores_shape[2];
  const int refused = failed(network_forward_prepare(w1, b1, w2, b2, weights, bytes, NULL)) ||
                      failed(network_forward_result_shapes(weights, x, x_shape, scores_shape)) ||
                      failed(network_forward(weights, x, x_shape, scores, scores_shape, NULL));
  free(weights);
  if (refused) return 1;

  int wrong = 0;
  for (int i = 0; i < kBatch * kScores; ++i)
    wrong += !(fabsf(scores[i] - plain_score(i / kScores, i % kScores)) < 1e-3F);
  printf("%d x %d scores, of which %d differ from plain loops\n", (int)scores_shape[0], (int)scores_shape[1],
         wrong);
  return wrong != 0;
}
