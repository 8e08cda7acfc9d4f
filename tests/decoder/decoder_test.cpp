// The decoder's operations against plain loops in f64, on views of any strides between guard pages.
#include "tilewright/decoder.h"

#include <gmock/gmock.h>

#include <cmath>
#include <memory>
#include <numeric>
#include <random>

#include "contract/float_bits.h"
#include "support/each_isa.h"
#include "support/guarded.h"

namespace tilewright::test {
namespace {

using std::int64_t;
using Shape = std::array<int64_t, 3>;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct Random : std::mt19937 {
  using std::mt19937::mt19937;
  int64_t from(int64_t least, int64_t most) {
    return least + static_cast<int64_t>((*this)() % (most - least + 1));
  }
  /// A multiple of 1/64 from -2 to 2, which f16 and bf16 hold exactly.
  float number() { return static_cast<float>(from(-128, 128)) / 64; }
};

template <class T>
T encoded(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    return {static_cast<std::uint16_t>(detail::encode_float(value, kElementType<T>))};
  }
}

double decoded(float element) { return element; }
template <class T>
double decoded(T element) {
  return detail::decode_float(element.bits, kElementType<T>);
}

/// Random numbers. Half of the tensors are dense, and the others have their dimensions in any order, reversed
/// or with gaps. The gaps hold NaN.
template <class T>
class Tensor {
 public:
  Tensor(const Shape& shape, Random& random) : view{nullptr, shape} {
    const bool is_dense = random() % 2 == 0;
    std::array order = {2, 1, 0};
    if (!is_dense) std::ranges::shuffle(order, random);
    int64_t size = 1, first = 0;
    for (const int d : order) {
      const int64_t stride = size + (is_dense ? 0 : random.from(0, 1));
      const int64_t reach = stride * std::max<int64_t>(shape[d] - 1, 0);
      const bool is_reversed = !is_dense && random() % 4 == 0;
      view.strides[d] = is_reversed ? -stride : stride;
      first += is_reversed ? reach : 0;
      size += reach;
    }
    memory_ = std::make_unique<Guarded<T>>(size, random() % 2 == 0 ? Flush::start : Flush::end);
    std::ranges::fill(*memory_, encoded<T>(kNan));
    view.data = memory_->data() + first;
    for_each([&](int64_t i, int64_t j, int64_t k) { at(i, j, k) = encoded<T>(random.number()); });
  }

  T& at(int64_t i, int64_t j, int64_t k) const {
    return view.data[i * view.strides[0] + j * view.strides[1] + k * view.strides[2]];
  }
  double operator()(int64_t i, int64_t j, int64_t k) const { return decoded(at(i, j, k)); }
  View<T, 2> matrix() const {
    return {view.data, {view.shape[1], view.shape[2]}, {view.strides[1], view.strides[2]}};
  }
  View<T, 1> vector() const { return {view.data, {view.shape[2]}, {view.strides[2]}}; }

  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t i = 0; i < view.shape[0]; ++i) {
      for (int64_t j = 0; j < view.shape[1]; ++j) {
        for (int64_t k = 0; k < view.shape[2]; ++k) body(i, j, k);
      }
    }
  }
  std::vector<double> values() const {
    std::vector<double> all;
    for_each([&](int64_t i, int64_t j, int64_t k) { all.push_back((*this)(i, j, k)); });
    return all;
  }
  /// Also checks that the gaps are as they were.
  void expect(const std::vector<double>& expected, double tolerance) const {
    const std::vector<double> actual = values();
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], tolerance) << "element " << i;
    EXPECT_EQ(std::ranges::count_if(*memory_, [](float x) { return !std::isnan(x); }), std::ssize(actual));
  }

  View<T, 3> view;

 private:
  std::unique_ptr<Guarded<T>> memory_;
};

#define EXPECT_OK(call) EXPECT_STREQ((call).message(), "")

TILEWRIGHT_SUITE_FOR_EACH_ISA(Decoder);

TEST_P(Decoder, RmsNormMatchesTheFormula) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t rows = seed % 50 == 0 ? 70 : random.from(0, 4),
                  columns = seed % 50 == 0 ? 1001 : seed % 140;
    const Tensor<float> source({1, rows, columns}, random), weight({1, 1, columns}, random);
    const Tensor<float> other({1, rows, columns}, random);
    const float epsilon = seed % 2 == 0 ? 1e-5F : 0.5F;
    std::vector<double> expected;
    for (int64_t i = 0; i < rows; ++i) {
      double mean = 0;
      for (int64_t k = 0; k < columns; ++k)
        mean += std::pow(source(0, i, k), 2) / static_cast<double>(columns);
      for (int64_t k = 0; k < columns; ++k)
        expected.push_back(source(0, i, k) * weight(0, 0, k) / std::sqrt(mean + epsilon));
    }
    const Tensor<float>& out = seed % 3 == 0 ? source : other;
    EXPECT_OK(rms_norm(source.matrix(), weight.vector(), out.matrix(), epsilon, {.threads = 3}));
    out.expect(expected, 2e-6);
  }
}

TEST_P(Decoder, RotaryEmbeddingTurnsEachPair) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t count = seed < 2 ? 1024 : random.from(0, 40);
    const Tensor<float> heads(
        {seed < 2 ? 11 : random.from(0, 3), random.from(1, 3), 2 * count + random.from(0, 3)}, random);
    const Tensor<float> frequencies({1, 1, count}, random);
    const int64_t first = random.from(0, seed % 3 == 0 ? (1 << 24) - 11 : 100);
    const bool is_adjacent = seed % 2 == 0;
    std::vector<double> expected;
    heads.for_each([&](int64_t token, int64_t head, int64_t k) {
      if (k >= 2 * count) return expected.push_back(heads(token, head, k));
      const int64_t pair = is_adjacent ? k / 2 : k % count,
                    partner = is_adjacent ? k ^ 1 : (k + count) % (2 * count);
      const double angle = static_cast<float>(static_cast<double>(first + token) * frequencies(0, 0, pair));
      expected.push_back(heads(token, head, k) * std::cos(angle) +
                         heads(token, head, partner) * std::sin(k < partner ? -angle : angle));
    });
    EXPECT_OK(rotary_embedding(heads.view, frequencies.vector(), first,
                               is_adjacent ? RotaryPairs::adjacent : RotaryPairs::halves, {.threads = 3}));
    heads.expect(expected, 1e-6);
  }
}

template <class T>
std::vector<double> plain_attention(const Tensor<float>& queries, const Tensor<T>& keys,
                                    const Tensor<T>& values, const AttentionOptions& options) {
  const auto [tokens, heads, size] = queries.view.shape;
  const auto [all_tokens, key_heads, value_size] = values.view.shape;
  const double scale = options.scale != 0 ? options.scale : 1 / std::sqrt(size);
  const std::vector<double> q = queries.values(), k = keys.values(), v = values.values();
  std::vector<double> out(tokens * heads * value_size);
  for (int64_t row = 0; row < tokens * heads; ++row) {
    const int64_t key_head = row % heads / (heads / key_heads);
    std::vector<double> weights(options.causal ? all_tokens - tokens + row / heads + 1 : all_tokens);
    for (int64_t t = 0; t < std::ssize(weights); ++t) {
      for (int64_t i = 0; i < size; ++i)
        weights[t] += scale * q[row * size + i] * k[(t * key_heads + key_head) * size + i];
    }
    const double most = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - most);
    const double total = std::reduce(weights.begin(), weights.end());
    for (int64_t t = 0; t < std::ssize(weights); ++t) {
      for (int64_t i = 0; i < value_size; ++i)
        out[row * value_size + i] += weights[t] / total * v[(t * key_heads + key_head) * value_size + i];
    }
  }
  return out;
}

/// Every fourth case has several blocks of keys, and every fifth has several of rows.
template <class T>
void test_attention() {
  for (int seed = 0; seed < 42; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t tokens = seed % 5 == 0 ? random.from(50, 110) : random.from(0, 4);
    const int64_t all_tokens = tokens + (seed % 4 == 0 ? random.from(200, 600) : random.from(0, 20));
    const int64_t key_heads = random.from(1, 2), heads = key_heads * (seed == 1 ? 100 : random.from(1, 3));
    const int64_t size = seed % 5 == 2 ? 64 : random.from(0, 20);
    const int64_t value_size = seed % 3 == 0 ? random.from(0, 40) : size;
    const Tensor<float> queries({tokens, heads, size}, random), other({tokens, heads, value_size}, random);
    const Tensor<T> keys({all_tokens, key_heads, size}, random),
        values({all_tokens, key_heads, value_size}, random);
    // A scale of 8 gives scores whose exponentials would overflow.
    AttentionOptions options = {seed % 7 < 2 ? 8.0F : 0, seed % 6 != 2, {.threads = 1}};
    const std::vector<double> expected = plain_attention(queries, keys, values, options);
    EXPECT_OK(attention(queries.view, keys.view, values.view, other.view, options));
    other.expect(expected, 1e-5);

    // Threads, a workspace and working in place change no bit.
    const std::vector<double> alone = other.values();
    options.context.threads = 3;
    const auto bytes = attention_workspace_bytes(queries.view, keys.view, values.view, other.view, options);
    const Guarded<unsigned char> workspace(*bytes);
    std::ranges::fill(workspace, 0xff);
    options.context = {.threads = 3, .workspace = workspace.data(), .workspace_bytes = *bytes};
    const Tensor<float>& out = value_size == size ? queries : other;
    EXPECT_OK(attention(queries.view, keys.view, values.view, out.view, options));
    out.expect(alone, 0);
  }
}

TEST_P(Decoder, AttentionMatchesTheFormulaWithF32) { test_attention<float>(); }
TEST_P(Decoder, AttentionMatchesTheFormulaWithF16) { test_attention<Float16>(); }
TEST_P(Decoder, AttentionMatchesTheFormulaWithBf16) { test_attention<BFloat16>(); }

TEST_P(Decoder, ANanInAQueryOrAKeySpoilsOnlyWhatSeesIt) {
  Random random(1);
  const Tensor<float> queries({40, 2, 8}, random), out({40, 2, 8}, random);
  const Tensor<float> keys({280, 2, 8}, random), values({280, 2, 8}, random);
  queries.at(3, 0, 1) = keys.at(270, 1, 5) = kNan;
  EXPECT_OK(attention(queries.view, keys.view, values.view, out.view));
  out.for_each([&](int64_t token, int64_t head, int64_t k) {
    ASSERT_EQ(std::isnan(out(token, head, k)), head == 0 ? token == 3 : token >= 30) << token << " " << head;
  });
}

TEST(Attention, NeedsNoMoreWorkspaceForALongerText) {
  const auto bytes = [](int64_t tokens) {
    const auto heads = view<float>(nullptr, {tokens, 8, 128});
    return *attention_workspace_bytes(heads, heads, heads, heads, {.context = {.threads = 2}});
  };
  EXPECT_GT(bytes(1), 0);
  EXPECT_LE(bytes(1), bytes(100));
  EXPECT_LE(bytes(100), bytes(4096));
  EXPECT_EQ(bytes(4096), bytes(1 << 17));
  EXPECT_LT(bytes(4096), 2 << 20);
}

TEST(DecoderRefusals, NameTheCauseAndWriteNothing) {
  std::vector<float> memory(400, 7);
  float* const a = memory.data();
  float* const b = a + 100;
  float* const c = a + 200;
  float* const d = a + 300;
  const auto refuses = [&](const Status& status, const char* message) {
    EXPECT_THAT(status.message(), testing::HasSubstr(message));
    EXPECT_THAT(memory, testing::Each(7));
  };
  const auto x = view(a, {2, 4});
  const auto line = view(b, {4});
  refuses(rms_norm(x, line, view(c, {2, 3}), 0),
          "rms_norm: source is 2x4 and out is 2x3, but they must have");
  refuses(rms_norm(x, view(b, {3}), x, 0), "each column needs one weight");
  refuses(rms_norm(x, line, x, kNan), "epsilon is nan");
  refuses(rms_norm(x, line, view(a + 1, {2, 4}), 0), "out overlaps source");
  refuses(rms_norm(x, line, view(b, {2, 4}), 0), "out overlaps weight");
  refuses(rms_norm(x, line, view(c, {2, 4}, {0, 1}), 0), "out overlaps itself");
  refuses(rms_norm(x, view<float>(nullptr, {4}), x, 0), "its data is null");
  refuses(rms_norm(x, line, x, 0, {.threads = -1}), "threads is -1");

  const auto q = view(a, {2, 4, 4});
  const auto two = view(b, {2});
  constexpr RotaryPairs kPairs = RotaryPairs::adjacent;
  refuses(rotary_embedding(q, view(b, {3}), 0, kPairs), "a head must have two elements for each frequency");
  refuses(rotary_embedding(q, two, -1, kPairs), "positions run from 0 to 2^24 - 1");
  refuses(rotary_embedding(q, two, INT64_MAX, kPairs), "positions run from 0 to 2^24 - 1");
  refuses(rotary_embedding(q, view(a, {2}), 0, kPairs), "heads overlaps frequencies");
  refuses(rotary_embedding(view(a, {1, 1, 4096}), view(b, {1025}), 0, kPairs), "the limit is 1024");

  const auto k = view(b, {3, 2, 4});
  const auto v = view(c, {3, 2, 4});
  refuses(attention(q, view(b, {3, 2, 5}), v, q), "queries is 2x4x4 and keys is 3x2x5, but their heads");
  refuses(attention(q, view(b, {3, 3, 4}), v, q), "the same number of heads");
  refuses(attention(q, view(b, {3, 0, 4}), v, q), "the same number of heads");
  refuses(attention(q, view(b, {1, 2, 4}), v, q), "a key for the token of each query");
  refuses(attention(q, view(b, {0, 2, 4}), v, q, {.causal = false}), "a query must see some key");
  refuses(attention(q, k, view(c, {4, 2, 4}), q), "keys is 3x2x4 and values is 4x2x4");
  refuses(attention(q, k, v, view(d, {1, 4, 4})), "queries is 2x4x4 and out is 1x4x4");
  refuses(attention(q, k, v, view(d, {2, 4, 3})), "values is 3x2x4 and out is 2x4x3");
  refuses(attention(q, k, v, q, {.scale = kNan}), "scale is nan");
  refuses(attention(q, k, v, view(c, {2, 4, 4})), "out overlaps values");
  refuses(attention(q, k, v, q.transposed()), "out overlaps queries");
  refuses(attention(q, k, v, q, {.context = {.workspace = d, .workspace_bytes = 400}}),
          "the workspace has 400 bytes");
}

}  // namespace
}  // namespace tilewright::test
