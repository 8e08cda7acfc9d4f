// The decoder's operations in which each token stands alone: the norm and the rotary embedding.
#include <cinttypes>

#include "decoder/checks.h"
#include "os/float_state.h"
#include "tilewright/decoder.h"

namespace tilewright {
namespace {

using namespace detail;

/// The angles and a copy of one head are kept on the stack.
constexpr int kMaxPairs = 1024;
/// An f32 holds every position below this exactly.
constexpr int64_t kMaxPositions = int64_t{1} << 24;

/// Calls `body(token)` for each token. Every thread takes one stretch of them.
template <class Body>
void for_each_token(const Context& context, int64_t tokens, int64_t elements_each, const Body& body) {
  const int workers = workers_for(context, tokens, elements_each, tilewright_decoder.row_grain);
  const int64_t stretch = ceil_div(tokens, workers);
  run_pieces(context, workers, workers, [&](int, int64_t piece) {
    for (int64_t token = piece * stretch; token < std::min(tokens, (piece + 1) * stretch); ++token)
      body(token);
  });
}

Status check_rotation(const char* operation, const Region& heads, const Region& frequencies,
                      int64_t first_position, RotaryPairs pairs) {
  if (pairs != RotaryPairs::adjacent && pairs != RotaryPairs::halves) {
    return Status::error(StatusCode::invalid_argument, "%s: %d is not a way of pairing", operation,
                         static_cast<int>(pairs));
  }
  if (frequencies.shape[0] > heads.shape[2] / 2)
    return mismatch(operation, heads, frequencies, "a head must have two elements for each frequency");
  if (frequencies.shape[0] > kMaxPairs) {
    return Status::error(StatusCode::unsupported, "%s: there are %" PRId64 " frequencies but the limit is %d",
                         operation, frequencies.shape[0], kMaxPairs);
  }
  if (first_position < 0 || first_position > kMaxPositions - heads.shape[0]) {
    return Status::error(StatusCode::invalid_argument,
                         "%s: %" PRId64 " tokens start at position %" PRId64
                         " but positions run from 0 to 2^24 - 1",
                         operation, heads.shape[0], first_position);
  }
  return check_output(operation, heads, {frequencies});
}

}  // namespace

Status rms_norm(const View<const float, 2>& source, const View<const float, 1>& weight,
                const View<float, 2>& out, float epsilon, const Context& context) noexcept {
  constexpr const char* kName = "rms_norm";
  const Region from = float_region("source", source);
  const Region weights = float_region("weight", weight);
  const Region to = float_region("out", out);
  TILEWRIGHT_TRY(check_operands(kName, context, {from, weights, to}));
  if (out.shape != source.shape) return mismatch(kName, from, to, "they must have the same shape");
  if (weight.shape[0] != source.shape[1])
    return mismatch(kName, from, weights, "each column needs one weight");
  if (!(epsilon >= 0))
    return Status::error(StatusCode::invalid_argument, "%s: epsilon is %g but must be 0 or more", kName,
                         epsilon);
  TILEWRIGHT_TRY(check_output(kName, to, {weights}, &from));
  const DecoderKernels* kernels = usable_decoder_kernels();
  if (kernels == nullptr) return no_usable_isa(kName);
  if (to.empty()) return {};

  for_each_token(context, out.shape[0], out.shape[1], [&](int64_t token) {
    const NormArguments arguments = {
        row_at(source.data + token * source.strides[0], source), row_at(weight.data, weight),
        row_at(out.data + token * out.strides[0], out), static_cast<int32_t>(out.shape[1]), epsilon};
    kernels->normalize(&arguments);
  });
  return {};
}

Status rotary_embedding(const View<float, 3>& heads, const View<const float, 1>& frequencies,
                        std::int64_t first_position, RotaryPairs pairs, const Context& context) noexcept {
  constexpr const char* kName = "rotary_embedding";
  const Region turned = float_region("heads", heads);
  const Region rates = float_region("frequencies", frequencies);
  TILEWRIGHT_TRY(check_operands(kName, context, {turned, rates}));
  TILEWRIGHT_TRY(check_rotation(kName, turned, rates, first_position, pairs));
  const DecoderKernels* kernels = usable_decoder_kernels();
  if (kernels == nullptr) return no_usable_isa(kName);
  if (turned.empty() || rates.empty()) return {};

  const os::RoundingToNearest rounding;
  const Kernel turn = pairs == RotaryPairs::adjacent ? kernels->turn_adjacent : kernels->turn_halves;
  const auto count = static_cast<int32_t>(frequencies.shape[0]);
  for_each_token(context, heads.shape[0], heads.shape[1] * count * 2, [&](int64_t token) {
    alignas(kCacheLine) float cosines[kMaxPairs], sines[kMaxPairs], copy[2 * kMaxPairs];
    const AngleArguments angles = {row_at(frequencies.data, frequencies), address_of(cosines),
                                   address_of(sines), count, static_cast<float>(first_position + token)};
    kernels->find_angles(&angles);
    for (int64_t head = 0; head < heads.shape[1]; ++head) {
      // Each result needs two elements, and a kernel may overwrite only the one that it has just read.
      const FloatRow row = row_at(heads.data + token * heads.strides[0] + head * heads.strides[1], heads);
      const TurnArguments turning = {row, angles.cosines, angles.sines, address_of(copy), count};
      turn(&turning);
      const ScaleArguments copying = {{turning.to}, row, 2 * count, 1};
      kernels->scale(&copying);
    }
  });
  return {};
}

}  // namespace tilewright
