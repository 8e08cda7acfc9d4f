// The kernels of the decoder's operations, and their arguments. Each kernel works on one row of f32, so only
// the offsets within a row have to fit 32 bits.
#pragma once

#include <span>

#include "contract/basics.h"
#include "contract/isa.h"
#include "contract/kernel.h"

namespace tilewright::detail {

struct FloatRow {
  Address data = 0;
  int32_t stride = 1;
  int32_t unused = 0;
};

/// to = from * weight / sqrt(mean(from * from) + epsilon)
struct NormArguments {
  FloatRow from;
  FloatRow weight;
  FloatRow to;
  int32_t length;
  float epsilon;
};

/// to = from * factor
struct ScaleArguments {
  FloatRow from;
  FloatRow to;
  int32_t length;
  float factor;
};

/// The cosine and the sine of position * frequency, for each pair.
struct AngleArguments {
  FloatRow frequencies;
  Address cosines;
  Address sines;
  int32_t pairs;
  float position;
};

/// Turns each pair by its angle. `to` is dense, and apart from `from`.
struct TurnArguments {
  FloatRow from;
  Address cosines;
  Address sines;
  Address to;
  int32_t pairs;
};

/// A row of scores has room for a multiple of this many, so that no vector of them needs a mask.
inline constexpr int kScoreAlignment = 16;

/// One step of a softmax that sees its row a block at a time. A weight is e^(score - most), where `most` is
/// the greatest score so far, and `total` is the sum of the weights. weigh_scores stores the weights, `most`
/// and `factor`, and then add_weights stores `total`.
struct SoftmaxArguments {
  Address scores;  // become weights, which are 0 from `visible` on
  Address most;
  Address factor;  // what earlier weights must be multiplied by, now that `most` has grown
  Address total;
  int32_t visible;
  int32_t padded_length;
  float most_before;
  float total_before;
};

#define TILEWRIGHT_DECODER_KERNELS(ROW) \
  ROW(normalize)                        \
  ROW(scale)                            \
  ROW(find_angles)                      \
  ROW(turn_adjacent)                    \
  ROW(turn_halves)                      \
  ROW(weigh_scores)                     \
  ROW(add_weights)

struct DecoderKernels {
  Isa isa;
#define TILEWRIGHT_ROW(name) Kernel name;
  TILEWRIGHT_DECODER_KERNELS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
};

/// The numbers come from schedules/decoder.toml.
struct DecoderTable {
  std::span<const DecoderKernels> kernels;  // the best instruction set first
  int64_t row_grain;
  int64_t attention_grain;
  int64_t block_rows;
  int64_t block_keys;
};

extern "C" const DecoderTable tilewright_decoder;

}  // namespace tilewright::detail
