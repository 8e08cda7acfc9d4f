// A compiled ONNX model, as an app calls it. make_network.py has the model and the reference.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "mapped_model.h"
#include "matrix.h"
#include "support/each_isa.h"
#include "support/guarded.h"
#include "whole_model.h"

namespace tilewright::test {
namespace {

using std::int64_t;

constexpr int64_t kBatch = 2;
constexpr int64_t kImageShape[] = {kBatch, 3, 6, 6};
constexpr int64_t kIdsShape[] = {kBatch, 9};
constexpr double kStates[kBatch * 9 * 10] = {
#include "network_states.inc"
};

struct Tensors {
  Tensors() {
    for (int64_t i = 0; i < kBatch * 3 * 6 * 6; ++i) image[i] = static_cast<float>(i * 7 % 17) / 8 - 1;
    for (int64_t i = 0; i < kBatch * 9; ++i) ids[i] = i * 3 % 7;
    std::fill(states.begin(), states.end(), -1.0F);
  }

  std::vector<double> result() const { return {states.begin(), states.end()}; }

  void expect_states(const tilewright_status& status) const {
    ASSERT_EQ(status.code, TILEWRIGHT_OK) << status.message;
    EXPECT_THAT(result(), testing::Pointwise(testing::DoubleNear(2e-4), kStates));
  }

  Guarded<float> image{kBatch * 3 * 6 * 6, Flush::end};
  Guarded<int64_t> ids{kBatch * 9, Flush::end};
  Guarded<float> states{std::ssize(kStates), Flush::end};
};

TILEWRIGHT_SUITE_FOR_EACH_ISA(CompiledModel);

TEST_P(CompiledModel, RunsWithADynamicBatch) {
  Tensors t;
  int64_t shape[3] = {};
  ASSERT_EQ(whole_model_run_result_shapes(nullptr, kImageShape, nullptr, kIdsShape, shape).code,
            TILEWRIGHT_OK);
  ASSERT_THAT(shape, testing::ElementsAre(kBatch, 9, 10));
  t.expect_states(
      whole_model_run(t.image.data(), kImageShape, t.ids.data(), kIdsShape, t.states.data(), shape, nullptr));
}

TEST_P(CompiledModel, RunsWithAStaticBatchFromAWeightsFile) {
  tilewright_weights* file = nullptr;
  ASSERT_EQ(tilewright_weights_open(WEIGHTS_FILE, &file).code, TILEWRIGHT_OK);
  const std::unique_ptr<tilewright_weights, decltype(&tilewright_weights_close)> owner(
      file, tilewright_weights_close);
  const void* prepared = nullptr;
  ASSERT_EQ(mapped_model_run_find_weights(file, &prepared).code, TILEWRIGHT_OK);
  Tensors t;
  t.expect_states(mapped_model_run(prepared, t.image.data(), t.ids.data(), t.states.data(), nullptr));
}

TEST_P(CompiledModel, RefusesAnIndexThatIsOutOfRange) {
  Tensors t;
  t.ids[11] = 7;
  const int64_t shape[] = {kBatch, 9, 10};
  const tilewright_status status =
      whole_model_run(t.image.data(), kImageShape, t.ids.data(), kIdsShape, t.states.data(), shape, nullptr);
  EXPECT_EQ(status.code, TILEWRIGHT_INVALID_ARGUMENT);
  EXPECT_THAT(status.message, testing::HasSubstr("network.onnx"));
  EXPECT_THAT(t.result(), testing::Each(-1));
}

TEST_P(CompiledModel, ReducesRowsOfEveryLengthWithinTheirEnds) {
  for (const Flush flush : {Flush::start, Flush::end}) {
    for (int64_t n = 1; n <= 150; ++n) {
      const int64_t shape[] = {3, n};
      Guarded<float> x(3 * n, flush);
      Guarded<float> rows(3, flush);
      Guarded<float> columns(n, flush);
      std::vector<float> row_sums(3);
      std::vector<float> column_sums(n);
      for (int64_t i = 0; i < 3 * n; ++i) {
        x[i] = static_cast<float>(i * 7 % 17 + 1);
        row_sums[i / n] += x[i];
        column_sums[i % n] += x[i];
      }
      ASSERT_EQ(matrix_sums(x.data(), shape, rows.data(), shape, columns.data(), shape + 1, nullptr).code,
                TILEWRIGHT_OK);
      ASSERT_EQ(std::vector(rows.begin(), rows.end()), row_sums) << n;
      ASSERT_EQ(std::vector(columns.begin(), columns.end()), column_sums) << n;
    }
  }
}

}  // namespace
}  // namespace tilewright::test
