// The steps of an encoder that are not matmuls, as plain loops over one row.
#pragma once

#include <cstdint>

namespace minilm {

/// Replaces each x by exp(factor * (x - the largest)), and returns their sum: a softmax but for the division.
float exponentiate(float* row, std::int64_t size, float factor);

void scale(float* row, std::int64_t size, float factor);

void layer_norm(float* row, std::int64_t size, const float* weight, const float* bias);

}  // namespace minilm
