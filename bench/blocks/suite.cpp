// The suite `blocks`: matmul with block-quantized weights, on layers of language models.
#include <algorithm>

#include "blocks/problem.h"
#include "harness/machine.h"
#include "harness/read_rate.h"
#include "peers/peers.h"

namespace tilewright::bench {
namespace {

/// For each number of rows, a layer of Llama 3.2 1B and one of Llama 2 7B. Many rows get the smaller layers,
/// which keeps a run to minutes.
std::vector<Shape> model_layers() {
  return {{"1B up", 1, 8192, 2048},          {"7B down", 1, 4096, 11008},
          {"1B down", 8, 2048, 8192},        {"7B up", 8, 11008, 4096},
          {"1B down", 128, 2048, 8192},      {"7B attention", 128, 4096, 4096},
          {"1B attention", 512, 2048, 2048}, {"7B attention", 512, 4096, 4096}};
}

std::vector<WeightKind> weight_kinds() {
  using enum BlockFormat;
  std::vector<WeightKind> kinds = {{q4_0}, {q4_1}, {q5_0}, {q5_1}, {q8_0}, {q4_k}, {q5_k}, {q6_k}};
  for (const BlockFormat format : {nbits4, nbits8}) {
    for (const int block : {32, 128}) {
      for (const bool has_zero_points : {false, true}) kinds.push_back({format, block, has_zero_points});
    }
  }
  return kinds;
}

/// A model that generates one token reads each weight once, so none is still in a cache.
std::int64_t copies_for(const Shape& shape, const Weights& weights) {
  constexpr std::int64_t kMostCopies = 4096;
  const std::int64_t bytes = std::max<std::int64_t>(4 * largest_cache_bytes(), 128 << 20);
  return shape.m > 1 ? 1 : std::min(bytes / static_cast<std::int64_t>(weights.bytes()) + 1, kMostCopies);
}

void run_blocks(Session& session) {
  const int threads = session.conditions().threads;
  // Neither peer has a setting that limits its instructions.
  const auto wants_peer = [&](const char* name) {
    return session.conditions().cap.empty() && session.wants_contender(name);
  };
  const std::vector<Shape> shapes = session.given_shapes().empty() ? model_layers() : session.given_shapes();
  for (const WeightKind& kind : weight_kinds()) {
    for (const Shape& shape : shapes) {
      if (!session.wants_case(kind.name(), shape.name())) continue;
      const Weights weights = Weights::random(kind, shape.n, shape.k);
      const BlockProblem problem(shape, weights, copies_for(shape, weights));
      Case measured = problem.to_case();
      add_tilewright(problem, measured);
      if (wants_peer(kGgml)) add_ggml(problem, threads, measured);
      if (wants_peer(kOnnxRuntime)) add_onnx_runtime(problem, threads, measured);
      session.measure(std::move(measured));
    }
  }
}

std::vector<Library> block_peers() {
  return {{kGgml, describe_ggml()}, {kOnnxRuntime, describe_onnx_runtime()}};
}

const bool kAdded = add_suites({{.name = "blocks",
                                 .title = "f32 by block-quantized weights, with the lhs quantized to 8 bits",
                                 .unit = "GOP/s",
                                 .columns = {kOurs, kGgml, kOnnxRuntime, kRead},
                                 .run = run_blocks,
                                 .runs = {{1}, {2}},
                                 .peers = block_peers}});

}  // namespace
}  // namespace tilewright::bench
