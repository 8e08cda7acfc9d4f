// A contraction with block-quantized weights: the stock library's walk, with the program's own rules, kernels
// and epilogue.
#include "blocks/block_walk.h"
#include "plan/matmul_step.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

BlockWalk walk_of(const Frame& frame, const MatmulStep& step, const Contraction& contraction) {
  const auto& [format, block, scale_type, has_zero_points] = step.blocks;
  const BlockLayout layout = {static_cast<BlockFormat>(format),
                              contraction.extent[kK],
                              contraction.extent[kN],
                              block,
                              scale_type,
                              has_zero_points != 0};
  return {contraction, layout, contraction.rhs.data, frame[step.rules], thread_limit(frame.context)};
}

int64_t block_scratch_bytes(const Frame& frame, const MatmulStep& step) {
  const Contraction contraction = contraction_of(frame, step);
  return is_empty(contraction) ? 0 : walk_of(frame, step, contraction).workspace_bytes();
}

void run_block_matmul(Frame& frame, const MatmulStep& step) {
  Contraction contraction = contraction_of(frame, step);
  if (is_empty(contraction)) return;
  const StepEpilogue epilogue(frame, step, sizeof(float));
  contraction.closure = &epilogue;
  BlockWalk walk = walk_of(frame, step, contraction);
  Kernel kernels[kMostRuleKernels];
  walk.run(strategy_of(frame, step, walk.rule(), kernels), frame.context, frame.scratch);
}

constexpr MatmulPart kBlockPart = {block_scratch_bytes, run_block_matmul};

}  // namespace

Address tilewright_part_block_matmul() { return address_of(&kBlockPart); }

}  // namespace tilewright::detail
