// A compiled model with block-quantized weights, as an app calls it. make_block_layers.py writes the model.
#include <gtest/gtest.h>

#include <algorithm>

#include "block_layers.h"
#include "support/each_isa.h"
#include "support/guarded.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(CompiledBlocks);

TEST_P(CompiledBlocks, RunFromAWeightsFile) {
  constexpr std::int64_t kRows = 5;
  constexpr std::int64_t kDepth = 80;
  constexpr std::int64_t kColumns = 19;
  Guarded<float> x(kRows * kDepth, Flush::end);
  Guarded<float> rounded(kRows * kColumns, Flush::end);
  Guarded<float> exact(kRows * kColumns, Flush::end);
  // Every group holds a 127, so rounding to 8 bits changes nothing, and all the sums are exact.
  for (std::int64_t i = 0; i < kRows * kDepth; ++i)
    x[i] = static_cast<float>(i % 16 == 0 ? 127 : i * 7 % 41 - 20);

  tilewright_weights* file = nullptr;
  ASSERT_EQ(tilewright_weights_open(BLOCK_WEIGHTS_FILE, &file).code, TILEWRIGHT_OK);
  const void* weights = nullptr;
  tilewright_status status = block_layers_run_find_weights(file, &weights);
  if (status.code == TILEWRIGHT_OK)
    status = block_layers_run(weights, x.data(), rounded.data(), exact.data(), nullptr);
  tilewright_weights_close(file);
  ASSERT_EQ(status.code, TILEWRIGHT_OK) << status.message;

  for (std::int64_t m = 0; m < kRows; ++m) {
    for (std::int64_t n = 0; n < kColumns; ++n) {
      double of_nibbles = 0;
      double of_bytes = 0;
      for (std::int64_t k = 0; k < kDepth; ++k) {
        const std::int64_t block = k / 32;
        const std::int64_t code = (37 * n + 11 * k + n * k) % 256;
        const double scaled = x[m * kDepth + k] * static_cast<double>((n + 2 * block) % 7 - 3) / 8;
        of_nibbles += scaled * static_cast<double>(code % 16 - 8);
        of_bytes += scaled * static_cast<double>(code - (29 * n + 101 * block) % 256);
      }
      EXPECT_NEAR(rounded[m * kColumns + n], std::max(of_nibbles, 0.0), 1e-2) << m << ", " << n;
      EXPECT_EQ(exact[m * kColumns + n], of_bytes) << m << ", " << n;
    }
  }
}

}  // namespace
}  // namespace tilewright::test
