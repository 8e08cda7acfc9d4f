// The weights and the sizes of a model of the Llama architecture, from a GGUF file that was packed.
#pragma once

#include <tilewright/weights.h>

#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace tw = tilewright;

inline void check(const tw::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T take(tw::Result<T> result) {
  check(result.status());
  return *std::move(result);
}

class Model {
  // The members below are initialized from these, so these come first.
  tw::Weights file_;
  std::size_t tensors_read_ = 0;

 public:
  struct Layer {
    tw::View<const float, 1> attention_norm, ffn_norm;
    std::vector<tw::BlockRhs> qkv;  // in one part, or in more if their formats differ
    tw::BlockRhs output, gate, up, down;
  };

  explicit Model(const char* path) : file_(take(tw::Weights::open(path))) {
    if (file_.metadata("llama.rope.scaling.type").value_or("none") != "none")
      throw std::runtime_error("this example does not scale the rotary embedding");
    for (int i = 0; i < size("llama.block_count"); ++i) {
      const std::string at = "blk." + std::to_string(i) + ".";
      layers.push_back({vector(at + "attn_norm"),
                        vector(at + "ffn_norm"),
                        {},
                        matrix(at + "attn_output"),
                        matrix(at + "ffn_gate"),
                        matrix(at + "ffn_up"),
                        matrix(at + "ffn_down")});
      std::int64_t columns = 0;
      for (const char* part : {"attn_qkv", "attn_qk", "attn_q", "attn_k", "attn_v"}) {
        if (has(at + part)) columns += layers.back().qkv.emplace_back(matrix(at + part)).layout().n;
      }
      if (columns != (heads + 2 * key_heads) * head_size)
        throw std::runtime_error("the sizes of " + at + "attn_q, k and v do not fit the numbers of heads");
    }
    // Llama 3 slows its low frequencies down by these factors.
    const auto factors = has("rope_freqs") ? vector("rope_freqs") : tw::View<const float, 1>();
    const std::int64_t turned = std::min(size("llama.rope.dimension_count", head_size), head_size);
    const double base = number("llama.rope.freq_base", 10000);
    for (int i = 0; i < turned / 2; ++i) {
      const double frequency = std::pow(base, -2.0 * i / static_cast<double>(turned));
      frequencies.push_back(
          static_cast<float>(i < factors.shape[0] ? frequency / factors.data[i] : frequency));
    }
    if (tensors_read_ != file_.tensor_count())
      throw std::runtime_error("the model has tensors that this example would ignore, such as biases");
  }

  const std::int64_t width = size("llama.embedding_length");
  const std::int64_t heads = size("llama.attention.head_count");
  const std::int64_t key_heads = size("llama.attention.head_count_kv", heads);
  const std::int64_t head_size = size("llama.attention.key_length", width / heads);
  const std::int64_t most_tokens = size("llama.context_length");
  const float epsilon = static_cast<float>(number("llama.attention.layer_norm_rms_epsilon"));
  const double end_token = number("tokenizer.ggml.eos_token_id", -1);
  const tw::BlockRhs embeddings = matrix("token_embd");
  const tw::View<const float, 1> output_norm = vector("output_norm");
  std::vector<Layer> layers;
  std::vector<float> frequencies;

  /// A model with tied embeddings has no output matrix of its own.
  const tw::BlockRhs& output() const { return output_.data() != nullptr ? output_ : embeddings; }

 private:
  double number(const std::string& key, std::optional<double> fallback = {}) const {
    if (const auto text = file_.metadata(key)) return std::strtod(std::string(*text).c_str(), nullptr);
    if (!fallback) throw std::runtime_error("the file has no " + key + ", as a Llama model would");
    return *fallback;
  }
  std::int64_t size(const std::string& key, std::optional<double> fallback = {}) const {
    const double value = number(key, fallback);
    if (!(value >= 1 && value <= 1 << 24)) throw std::runtime_error(key + " must be a number from 1 to 2^24");
    return static_cast<std::int64_t>(value);
  }
  bool has(const std::string& name) const { return file_.contains(name + ".weight"); }
  tw::View<const float, 1> vector(const std::string& name) {
    ++tensors_read_;
    return take(file_.tensor<float, 1>(name + ".weight"));
  }
  tw::BlockRhs matrix(const std::string& name) {
    using enum tw::BlockFormat;
    ++tensors_read_;
    return take(file_.block_rhs<q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k>(name + ".weight"));
  }

  const tw::BlockRhs output_ = has("output") ? matrix("output") : tw::BlockRhs();
};
