#include "decoder/checks.h"

namespace tilewright::detail {
namespace {

bool is_same_view(const Region& a, const Region& b) {
  for (int d = 0; d < a.rank; ++d) {
    if (a.shape[d] != b.shape[d] || (a.shape[d] > 1 && a.strides[d] != b.strides[d])) return false;
  }
  return a.data == b.data;
}

}  // namespace

Status check_operands(const char* operation, const Context& context, std::initializer_list<Region> operands,
                      bool has_data) {
  TILEWRIGHT_TRY(check_context(operation, context));
  for (Region region : operands) {
    if (!has_data) region.data = &region;
    TILEWRIGHT_TRY(check_region(operation, region));
    const int64_t length = region.shape[region.rank - 1];
    if (region.empty() || length == 1) continue;
    // A vector's worth of room keeps the index of a last, partial vector from overflowing.
    if (std::max(length, magnitude((length - 1) * region.strides[region.rank - 1])) > kMaxKernelOffset / 2) {
      return Status::error(StatusCode::unsupported, "%s: a row of %s spans 2^30 elements or more", operation,
                           region.name);
    }
  }
  return {};
}

Status check_output(const char* operation, const Region& out, std::initializer_list<Region> inputs,
                    const Region* replaced) {
  TILEWRIGHT_TRY(check_distinct_elements(operation, out));
  for (const Region& input : inputs) TILEWRIGHT_TRY(check_disjoint(operation, out, input));
  if (replaced == nullptr || is_same_view(out, *replaced)) return {};
  return check_disjoint(operation, out, *replaced);
}

Status mismatch(const char* operation, const Region& first, const Region& second, const char* reason) {
  return Status::error(StatusCode::invalid_argument, "%s: %s is %s and %s is %s, but %s", operation,
                       first.name, ListText(first).c_str(), second.name, ListText(second).c_str(), reason);
}

const DecoderKernels* usable_decoder_kernels() {
  for (const DecoderKernels& kernels : tilewright_decoder.kernels) {
    if (contains(usable_isas(), kernels.isa)) return &kernels;
  }
  return nullptr;
}

}  // namespace tilewright::detail
