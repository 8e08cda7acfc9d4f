// sentence-transformers/all-MiniLM-L6-v2: a BERT encoder, then the mean of its tokens, at length 1.
#pragma once

#include <tilewright/tilewright.h>
#include <tilewright/weights.h>

#include <span>
#include <string>
#include <vector>

namespace minilm {

namespace tw = tilewright;

struct Embedding {
  std::vector<float> values;
  double seconds = 0;
  double matmul_seconds = 0;
};

/// Throws std::runtime_error for weights or tokens that do not fit the model.
class Encoder {
 public:
  /// Borrows the weights.
  explicit Encoder(const tw::Weights& weights);

  Embedding embed(std::span<const std::int64_t> tokens);

 private:
  using Matrix = tw::View<float, 2>;
  using Table = tw::View<const float, 2>;
  using Vector = tw::View<const float, 1>;

  struct Linear {
    Linear(const tw::Weights& weights, const std::string& name);
    tw::PackedRhs<float> weight;
    Vector bias;
  };

  struct Norm {
    Norm(const tw::Weights& weights, const std::string& name);
    void apply(const Matrix& x) const;
    Vector weight, bias;
  };

  struct Layer {
    Linear query, key, value, mix;
    Norm attention_norm;
    Linear up, down;
    Norm output_norm;
  };

  void look_up(std::span<const std::int64_t> tokens, const Matrix& x) const;
  void apply(const Linear& linear, const Matrix& x, const Matrix& out, tw::MatmulOptions options = {});
  void attend(const Matrix& query, const Matrix& key, const Matrix& value, const Matrix& out);

  Table words_, positions_, token_types_;
  Norm embedding_norm_;
  std::vector<Layer> layers_;
  std::vector<float> memory_;
  double matmul_seconds_ = 0;
};

}  // namespace minilm
