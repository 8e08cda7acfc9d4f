// tilewright as an app calls it: the public, checked entry point, with the library's own pool and workspace.
#include <cstring>

#include "blocks/problem.h"
#include "harness/read_rate.h"
#include "harness/require.h"
#include "tilewright/pack_blocks.h"

namespace tilewright::bench {
namespace {

RawBlocks raw_blocks_of(const Weights& weights) {
  const WeightKind& kind = weights.kind;
  const ElementType scale_type = kind.is_gguf() ? ElementType::f16 : ElementType::f32;
  return {{kind.format, weights.k, weights.n, kind.block, scale_type, kind.has_zero_points},
          weights.codes.data(),
          weights.codes.size(),
          weights.scales.data(),
          weights.scales.size() * sizeof(float),
          weights.zero_points.data(),
          weights.zero_points.size()};
}

/// The copies lie side by side, as in a weights file.
template <BlockFormat... Named>
void add_formats(const BlockProblem& problem, Case& to) {
  const RawBlocks raw = raw_blocks_of(problem.weights);
  const Result<std::size_t> bytes = packed_block_bytes(raw.layout);
  require(bytes.status());
  const std::size_t stride = (*bytes + kReadUnit - 1) / kReadUnit * kReadUnit;
  const std::shared_ptr<void> memory = allocate(problem.copies * stride);
  const auto copies = std::make_shared<std::vector<BlockRhs>>();
  for (std::int64_t copy = 0; copy < problem.copies; ++copy) {
    char* place = static_cast<char*>(memory.get()) + copy * stride;
    std::memset(place + *bytes, 0, stride - *bytes);
    Result<BlockRhs> packed = pack_blocks<Named...>(std::span(&raw, 1), place, *bytes);
    require(packed.status());
    copies->push_back(std::move(*packed));
  }

  const auto lhs = view<const float>(problem.lhs(), {problem.m, problem.k});
  const auto out = [&problem](std::int64_t copy) { return view(problem.out(copy), {problem.m, problem.n}); };
  const Result<std::size_t> workspace = matmul_workspace_bytes(lhs, copies->front(), out(0));
  require(workspace.status());
  to.workspace_bytes = *workspace / default_threads();
  const auto run = [lhs, out, copies, memory] {
    for (std::int64_t copy = 0; copy < std::ssize(*copies); ++copy)
      require(matmul(lhs, (*copies)[copy], out(copy)));
  };
  to.contenders.push_back({kOurs, Role::ours, "matmul", run});
  if (problem.copies > 1) add_read_loops(memory.get(), problem.copies * stride, Role::limit, to);
}

}  // namespace

void add_tilewright(const BlockProblem& problem, Case& to) {
  using enum BlockFormat;
  add_formats<q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k, nbits4, nbits8>(problem, to);
}

}  // namespace tilewright::bench
