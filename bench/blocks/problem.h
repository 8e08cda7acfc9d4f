// One multiplication by block-quantized weights that every contender is given.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "blocks/weights.h"
#include "harness/suite.h"

namespace tilewright::bench {

/// A timed call multiplies the lhs by each of `copies` copies of the weights, as a model runs its layers.
/// Every contender makes its own copies, and quantizes the lhs again for each.
struct BlockProblem : Shape {
  /// The lhs is uniform in [-1, 1). Several copies have one row, which starts with a 0.
  BlockProblem(const Shape& shape, const Weights& rhs, std::int64_t copy_count);

  /// A case with no contenders yet, which checks sampled elements of every result. It borrows the problem.
  Case to_case() const;

  /// Row-major, m x k.
  float* lhs() const { return static_cast<float*>(lhs_.get()); }
  /// Row-major, m x n.
  float* out(std::int64_t copy) const { return static_cast<float*>(out_.get()) + copy * m * n; }

  const Weights& weights;
  std::int64_t copies;

 private:
  std::shared_ptr<void> lhs_;
  std::shared_ptr<void> out_;
};

inline constexpr const char* kGgml = "ggml";
inline constexpr const char* kOnnxRuntime = "onnxruntime";

// Each adds its library's contender for the problem, which that borrows. A peer adds none if it is missing or
// lacks the format. Ours also adds loops that only read its packed weights, if there are several copies.
void add_tilewright(const BlockProblem& problem, Case& to);
void add_ggml(const BlockProblem& problem, int threads, Case& to);
void add_onnx_runtime(const BlockProblem& problem, int threads, Case& to);

// The peers' versions, or kMissing.
std::string describe_ggml();
std::string describe_onnx_runtime();

}  // namespace tilewright::bench
