// Attention, as stock matmuls with a softmax between them.
//
// A piece of the work is a block of tokens with all the heads that share one head of keys. Those are the rows
// of its matmuls, so a group reads its keys once. The piece goes through the keys a block at a time, and
// stops after the last that its tokens see. It keeps the greatest score and the sum of the weights for each
// row, and rescales what it has summed whenever that score grows. So its memory does not depend on the number
// of keys.
//
// The pieces do not depend on the number of threads, and so neither do the results.
#include <cmath>
#include <limits>

#include "contract/types.h"
#include "decoder/checks.h"
#include "matmul/gemm.h"
#include "os/float_state.h"
#include "support/scratch.h"
#include "tilewright/decoder.h"

namespace tilewright::detail {
namespace {

constexpr const char* kName = "attention";
/// The most heads, and the most elements in one. It keeps the size of the workspace from overflowing.
constexpr int64_t kMaxHeadExtent = int64_t{1} << 20;

struct Operands {
  const View<const float, 3>& queries;
  const Cached& keys;
  const Cached& values;
  const View<float, 3>& out;
};

Status check(const Operands& operands, const AttentionOptions& options, bool has_data) {
  const Region queries = float_region("queries", operands.queries);
  const Region keys = region_of("keys", operands.keys.view, size_of(operands.keys.type));
  const Region values = region_of("values", operands.values.view, size_of(operands.values.type));
  const Region out = float_region("out", operands.out);
  TILEWRIGHT_TRY(check_operands(kName, options.context, {queries, keys, values, out}, has_data));
  const auto [tokens, heads, size] = operands.queries.shape;
  const auto [all_tokens, key_heads, key_size] = operands.keys.view.shape;
  if (key_size != size) return mismatch(kName, queries, keys, "their heads must have the same size");
  if (heads != 0 && (key_heads == 0 || heads % key_heads != 0))
    return mismatch(kName, queries, keys, "each head of keys must serve the same number of heads of queries");
  if (options.causal && all_tokens < tokens)
    return mismatch(kName, queries, keys, "causal attention needs a key for the token of each query");
  if (all_tokens == 0 && tokens != 0) return mismatch(kName, queries, keys, "a query must see some key");
  if (values.shape[0] != all_tokens || values.shape[1] != key_heads)
    return mismatch(kName, keys, values, "they must have the same tokens and heads");
  if (out.shape[0] != tokens || out.shape[1] != heads)
    return mismatch(kName, queries, out, "they must have the same tokens and heads");
  if (out.shape[2] != values.shape[2])
    return mismatch(kName, values, out, "their heads must have the same size");
  if (std::max({heads, size, out.shape[2]}) > kMaxHeadExtent)
    return Status::error(StatusCode::unsupported, "%s: there are over 2^20 heads, or elements in a head",
                         kName);
  if (!std::isfinite(options.scale))
    return Status::error(StatusCode::invalid_argument, "%s: scale is %g but must be finite", kName,
                         options.scale);
  return has_data ? check_output(kName, out, {keys, values}, &queries) : Status();
}

/// `count` tokens of one head, from `first` on, as a matrix.
AnyView matrix_of(const Cached& cached, int64_t head, int64_t first, int64_t count, bool transposed) {
  const auto& [data, shape, strides] = cached.view;
  const auto matrix = view<const float>(nullptr, {count, shape[2]}, {strides[0], strides[2]});
  AnyView result = transposed ? matrix.transposed() : matrix;
  result.type = cached.type;
  if (shape[2] == 0) return result;
  result.data =
      static_cast<const std::byte*>(data) + (first * strides[0] + head * strides[1]) * size_of(cached.type);
  return result;
}

/// A valid call whose out is not empty.
class Attention : Operands {
 public:
  Attention(const MatmulTable& table, const DecoderKernels& kernels, const Operands& operands,
            const AttentionOptions& options);

  int workers() const { return workers_; }
  int64_t pieces() const { return token_blocks_ * keys.view.shape[1]; }
  int64_t bytes_per_worker() const { return starts_[kBuffers] * int64_t{sizeof(float)}; }

  void run(int64_t piece, std::byte* memory) const;

 private:
  /// What a worker keeps. The last is the workspace of its matmuls.
  enum Buffer { kQueries, kScores, kSums, kMost, kTotal, kMatmul, kBuffers };

  /// A piece that is under way. Row r is for token `first_token + r / group_`.
  struct Block {
    int64_t key_head;
    int64_t first_token;
    int64_t rows;
    float* memory;
  };

  float* buffer(const Block& block, Buffer which) const { return block.memory + starts_[which]; }
  /// The tokens that the query of `token` sees.
  int64_t seen_by(int64_t token) const {
    return keys.view.shape[0] - (causal_ ? out.shape[0] - 1 - token : 0);
  }
  template <class T>
  FloatRow head_of(const View<T, 3>& heads, const Block& block, int64_t row) const {
    return row_at(heads.data + (block.first_token + row / group_) * heads.strides[0] +
                      (block.key_head * group_ + row % group_) * heads.strides[1],
                  heads);
  }
  void scale(const FloatRow& from, const FloatRow& to, int64_t length, float factor) const {
    const ScaleArguments arguments = {from, to, static_cast<int32_t>(length), factor};
    kernels_.scale(&arguments);
  }
  void add_keys(const Block& block, int64_t first, int64_t count) const;

  const MatmulTable& table_;
  const DecoderKernels& kernels_;
  int64_t key_size_ = queries.shape[2];
  int64_t value_size_ = out.shape[2];
  int64_t group_ = out.shape[1] / keys.view.shape[1];
  int64_t block_tokens_ = std::clamp<int64_t>(tilewright_decoder.block_rows / group_, 1, out.shape[0]);
  int64_t token_blocks_ = ceil_div(out.shape[0], block_tokens_);
  int64_t block_keys_ = std::min(tilewright_decoder.block_keys, keys.view.shape[0]);
  // One more cache line keeps the rows from competing for the same sets of the cache.
  int64_t score_stride_ = round_up(block_keys_, kScoreAlignment) + kScoreAlignment;
  float scale_;
  bool causal_;
  int workers_;
  int64_t starts_[kBuffers + 1] = {};  // in floats
};

Attention::Attention(const MatmulTable& table, const DecoderKernels& kernels, const Operands& operands,
                     const AttentionOptions& options)
    : Operands(operands),
      table_(table),
      kernels_(kernels),
      scale_(options.scale != 0 || key_size_ == 0 ? options.scale
                                                  : 1 / std::sqrt(static_cast<float>(key_size_))),
      causal_(options.causal),
      workers_(workers_for(options.context, pieces(), keys.view.shape[0] * (key_size_ + value_size_),
                           tilewright_decoder.attention_grain)) {
  const int64_t rows = block_tokens_ * group_;
  // That is room to pack a block of keys or values in whole tiles. A rule that asks for more gets smaller
  // blocks.
  constexpr int64_t kWidestTile = 64;
  const int64_t packed = (block_keys_ + kWidestTile) * (std::max(key_size_, value_size_) + kWidestTile);
  const int64_t floats[kBuffers] = {
      rows * key_size_, rows * score_stride_, rows * value_size_, rows, rows, packed};
  for (int i = 0; i < kBuffers; ++i)
    starts_[i + 1] = starts_[i] + round_up(floats[i], kCacheLine / sizeof(float));
}

void Attention::add_keys(const Block& block, int64_t first, int64_t count) const {
  const Context alone = {
      .threads = 1,
      .workspace = buffer(block, kMatmul),
      .workspace_bytes = static_cast<std::size_t>(starts_[kBuffers] - starts_[kMatmul]) * sizeof(float)};
  const auto scores = view(buffer(block, kScores), {block.rows, count}, {score_stride_, 1});
  const auto sums = view(buffer(block, kSums), {block.rows, value_size_});
  gemm(table_, view(buffer(block, kQueries), {block.rows, key_size_}),
       matrix_of(keys, block.key_head, first, count, true), scores, 1, 0, alone);
  for (int64_t row = 0; row < block.rows; ++row) {
    float& most = buffer(block, kMost)[row];
    float& total = buffer(block, kTotal)[row];
    float factor = 1;
    const int64_t visible = std::clamp<int64_t>(seen_by(block.first_token + row / group_) - first, 0, count);
    const SoftmaxArguments arguments = {
        .scores = address_of(scores.data + row * score_stride_),
        .most = address_of(&most),
        .factor = address_of(&factor),
        .total = address_of(&total),
        .visible = static_cast<int32_t>(visible),
        .padded_length = static_cast<int32_t>(round_up(count, kScoreAlignment)),
        .most_before = first == 0 ? std::numeric_limits<float>::lowest() : most,
        .total_before = first == 0 ? 0 : total};
    kernels_.weigh_scores(&arguments);
    kernels_.add_weights(&arguments);
    const FloatRow sum = {address_of(sums.data + row * value_size_)};
    if (first != 0) scale(sum, sum, value_size_, factor);
  }
  gemm(table_, scores, matrix_of(values, block.key_head, first, count, false), sums, 1, first == 0 ? 0 : 1,
       alone);
}

void Attention::run(int64_t piece, std::byte* memory) const {
  // Later tokens see more keys. They go first, so that the threads finish together.
  const int64_t key_heads = keys.view.shape[1];
  const int64_t first_token = (token_blocks_ - 1 - piece / key_heads) * block_tokens_;
  const int64_t tokens = std::min(block_tokens_, out.shape[0] - first_token);
  const Block block = {piece % key_heads, first_token, tokens * group_, reinterpret_cast<float*>(memory)};
  for (int64_t row = 0; row < block.rows && key_size_ != 0; ++row)
    scale(head_of(queries, block, row), {address_of(buffer(block, kQueries) + row * key_size_)}, key_size_,
          scale_);
  const int64_t seen = seen_by(first_token + tokens - 1);
  for (int64_t first = 0; first < seen; first += block_keys_)
    add_keys(block, first, std::min(block_keys_, seen - first));
  for (int64_t row = 0; row < block.rows; ++row) {
    scale({address_of(buffer(block, kSums) + row * value_size_)}, head_of(out, block, row), value_size_,
          1 / buffer(block, kTotal)[row]);
  }
}

}  // namespace

Status attention(const MatmulTable& table, const View<const float, 3>& queries, const Cached& keys,
                 const Cached& values, const View<float, 3>& out, const AttentionOptions& options,
                 std::size_t* workspace_bytes) noexcept {
  const Operands operands = {queries, keys, values, out};
  TILEWRIGHT_TRY(check(operands, options, workspace_bytes == nullptr));
  const DecoderKernels* kernels = usable_decoder_kernels();
  if (kernels == nullptr || table.find(ElementType::f32) == nullptr) return no_usable_isa(kName);
  if (workspace_bytes != nullptr) *workspace_bytes = 0;
  if (float_region("out", out).empty()) return {};

  const os::RoundingToNearest rounding;
  const Attention call(table, *kernels, operands, options);
  const int64_t bytes = call.workers() * call.bytes_per_worker();
  if (workspace_bytes != nullptr) {
    *workspace_bytes = static_cast<std::size_t>(std::min<std::uint64_t>(workspace_for(bytes), SIZE_MAX));
    return {};
  }
  Scratch scratch;
  TILEWRIGHT_TRY(scratch.acquire(kName, options.context, bytes));
  run_pieces(options.context, call.workers(), call.pieces(), [&](int worker, int64_t piece) {
    call.run(piece, scratch.data() + worker * call.bytes_per_worker());
  });
  return {};
}

}  // namespace tilewright::detail
