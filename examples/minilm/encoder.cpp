#include "encoder.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "rows.h"

namespace minilm {
namespace {

using std::int64_t;

constexpr int kLayers = 6;
constexpr int64_t kHeads = 12;
constexpr int64_t kHeadWidth = 32;
constexpr int64_t kWidth = kHeads * kHeadWidth;
constexpr int64_t kInnerWidth = 4 * kWidth;
constexpr int64_t kMaxTokens = 512;
/// Attention goes through its scores this many at a time, so that they stay in the cache.
constexpr int64_t kScores = 64 * 1024;

void require(const tw::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T value_of(tw::Result<T> result) {
  require(result.status());
  return *std::move(result);
}

/// A tensor whose rows our own loops read.
template <std::size_t Rank>
tw::View<const float, Rank> rows_of(const tw::Weights& weights, const std::string& name,
                                    int64_t least_rows = 1) {
  const auto tensor = value_of(weights.tensor<float, Rank>(name));
  if (tensor.shape.back() != kWidth || tensor.shape[0] < least_rows)
    throw std::runtime_error(name + " is not of MiniLM's shape");
  return tensor;
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Some rows of some heads of a matrix, as a batch of matrices.
tw::View<float, 3> heads_of(const tw::View<float, 2>& matrix, int64_t head, int64_t heads, int64_t row,
                            int64_t rows) {
  return tw::view(matrix.data + row * kWidth + head * kHeadWidth, {heads, rows, kHeadWidth},
                  {kHeadWidth, kWidth, 1});
}

}  // namespace

Encoder::Linear::Linear(const tw::Weights& weights, const std::string& name)
    : weight(value_of(weights.rhs<float>(name + ".weight"))),
      bias(value_of(weights.tensor<float, 1>(name + ".bias"))) {}

Encoder::Norm::Norm(const tw::Weights& weights, const std::string& name)
    : weight(rows_of<1>(weights, name + ".weight")), bias(rows_of<1>(weights, name + ".bias")) {}

Encoder::Encoder(const tw::Weights& weights)
    : words_(rows_of<2>(weights, "embeddings.word_embeddings.weight")),
      positions_(rows_of<2>(weights, "embeddings.position_embeddings.weight", kMaxTokens)),
      token_types_(rows_of<2>(weights, "embeddings.token_type_embeddings.weight")),
      embedding_norm_(weights, "embeddings.LayerNorm"),
      memory_(kMaxTokens * (5 * kWidth + kInnerWidth) + 16) {
  for (int i = 0; i < kLayers; ++i) {
    const std::string layer = "encoder.layer." + std::to_string(i);
    layers_.push_back({{weights, layer + ".attention.self.query"},
                       {weights, layer + ".attention.self.key"},
                       {weights, layer + ".attention.self.value"},
                       {weights, layer + ".attention.output.dense"},
                       {weights, layer + ".attention.output.LayerNorm"},
                       {weights, layer + ".intermediate.dense"},
                       {weights, layer + ".output.dense"},
                       {weights, layer + ".output.LayerNorm"}});
  }
}

void Encoder::Norm::apply(const Matrix& x) const {
  constexpr int64_t kRows = 32;
  require(tw::parallel_for((x.shape[0] + kRows - 1) / kRows, [&](int64_t block) {
    for (int64_t row = block * kRows; row < std::min((block + 1) * kRows, x.shape[0]); ++row)
      layer_norm(x.data + row * kWidth, kWidth, weight.data, bias.data);
  }));
}

void Encoder::look_up(std::span<const int64_t> tokens, const Matrix& x) const {
  for (int64_t t = 0; t < std::ssize(tokens); ++t) {
    if (tokens[t] < 0 || tokens[t] >= words_.shape[0])
      throw std::runtime_error(std::to_string(tokens[t]) + " is not a token");
    for (int64_t i = 0; i < kWidth; ++i) {
      x.data[t * kWidth + i] =
          words_.data[tokens[t] * kWidth + i] + token_types_.data[i] + positions_.data[t * kWidth + i];
    }
  }
}

void Encoder::apply(const Linear& linear, const Matrix& x, const Matrix& out, tw::MatmulOptions options) {
  const double start = now();
  options.bias = linear.bias;
  require(tw::matmul(x, linear.weight, out, options));
  matmul_seconds_ += now() - start;
}

/// Each task takes a batch of heads or, for a long text, some rows of one head.
void Encoder::attend(const Matrix& query, const Matrix& key, const Matrix& value, const Matrix& out) {
  const int64_t tokens = query.shape[0];
  const int64_t most_rows = std::min(tokens, kScores / tokens),
                row_blocks = (tokens + most_rows - 1) / most_rows;
  int64_t heads =
      std::clamp<int64_t>(std::min(kScores / (tokens * tokens), kHeads / tw::default_threads()), 1, kHeads);
  while (kHeads % heads != 0) --heads;

  std::vector<tw::Status> statuses(kHeads / heads * row_blocks);
  std::atomic<double> in_tasks = 0, in_softmax = 0;
  const double start = now();
  require(tw::parallel_for(std::ssize(statuses), [&](int64_t task) {
    const int64_t head = task / row_blocks * heads, row = task % row_blocks * most_rows;
    const int64_t rows = std::min(most_rows, tokens - row);
    alignas(64) thread_local float memory[kScores];
    const auto scores = tw::view(memory, {heads, rows, tokens});
    const auto result = heads_of(out, head, heads, row, rows);
    const double began = now();
    tw::Status& status = statuses[task];
    status =
        tw::matmul(heads_of(query, head, heads, row, rows),
                   heads_of(key, head, heads, 0, tokens).transposed(), scores, {.context = {.threads = 1}});
    if (!status.ok()) return;

    const double scored = now();
    float sums[kHeads * kMaxTokens];
    for (int64_t i = 0; i < heads * rows; ++i)
      sums[i] = exponentiate(memory + i * tokens, tokens, 1 / std::sqrt(float{kHeadWidth}));
    const double exponentiated = now();
    status = tw::matmul(scores, heads_of(value, head, heads, 0, tokens), result, {.context = {.threads = 1}});

    // Softmax's division comes last, where the rows are shortest.
    const double multiplied = now();
    for (int64_t i = 0; i < heads * rows; ++i)
      scale(result.data + i / rows * kHeadWidth + i % rows * kWidth, kHeadWidth, 1 / sums[i]);
    const double ended = now();
    in_softmax += exponentiated - scored + ended - multiplied;
    in_tasks += ended - began;
  }));
  for (const tw::Status& status : statuses) require(status);
  matmul_seconds_ += (now() - start) * (1 - in_softmax / in_tasks);
}

Embedding Encoder::embed(std::span<const int64_t> tokens) {
  const int64_t count = std::ssize(tokens);
  if (count < 1 || count > kMaxTokens)
    throw std::runtime_error("a text has 1 to 512 tokens, not " + std::to_string(count));
  const double start = now();
  matmul_seconds_ = 0;
  // Rows that start on a cache line are the fastest to read and write.
  float* next = memory_.data();
  while (reinterpret_cast<std::uintptr_t>(next) % 64 != 0) ++next;
  const auto matrix = [&](int64_t width) {
    return tw::view(std::exchange(next, next + count * width), {count, width});
  };
  const Matrix x = matrix(kWidth), query = matrix(kWidth), key = matrix(kWidth), value = matrix(kWidth),
               attended = matrix(kWidth), inner = matrix(kInnerWidth);

  look_up(tokens, x);
  embedding_norm_.apply(x);
  for (const Layer& layer : layers_) {
    apply(layer.query, x, query);
    apply(layer.key, x, key);
    apply(layer.value, x, value);
    attend(query, key, value, attended);
    apply(layer.mix, attended, x, {.residual = x});
    layer.attention_norm.apply(x);
    apply(layer.up, x, inner, {.activation = tw::Activation::gelu_erf});
    apply(layer.down, inner, x, {.residual = x});
    layer.output_norm.apply(x);
  }

  std::vector<float> sum(kWidth);
  for (int64_t t = 0; t < count; ++t)
    std::transform(sum.begin(), sum.end(), x.data + t * kWidth, sum.begin(), std::plus());
  scale(sum.data(), kWidth, 1 / std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F)));
  return {sum, now() - start, matmul_seconds_};
}

}  // namespace minilm
