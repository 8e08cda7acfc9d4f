// What the decoder's operations share: the checks of their views, and the choice of kernels and of threads.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "contract/decoder_table.h"
#include "support/region.h"
#include "threads/parallel.h"

namespace tilewright::detail {

template <class T, std::size_t Rank>
Region float_region(const char* name, const View<T, Rank>& view) {
  return region_of(name, view, sizeof(float));
}

/// Checks the context, and each view by itself. The last dimension of a view is a row, which one kernel must
/// be able to index. Unless `has_data`, only the shapes and the strides are checked.
Status check_operands(const char* operation, const Context& context, std::initializer_list<Region> operands,
                      bool has_data = true);

/// Refuses an output that overlaps itself or one of `inputs`. It may be the very same view as `replaced`.
Status check_output(const char* operation, const Region& out, std::initializer_list<Region> inputs,
                    const Region* replaced = nullptr);

/// The refusal of two shapes that do not agree. `reason` ends the message.
Status mismatch(const char* operation, const Region& first, const Region& second, const char* reason);

/// Null if no instruction set is usable.
const DecoderKernels* usable_decoder_kernels();

/// The row that starts at `first`, in a view that has passed check_operands.
template <class T, std::size_t Rank>
FloatRow row_at(const float* first, const View<T, Rank>& view) {
  return {address_of(first), view.shape[Rank - 1] > 1 ? static_cast<int32_t>(view.strides[Rank - 1]) : 1};
}

/// The threads that are worth using for `pieces` pieces, each of which reads `elements`.
inline int workers_for(const Context& context, int64_t pieces, int64_t elements, int64_t grain) {
  int64_t all = 0;
  if (__builtin_mul_overflow(pieces, elements, &all)) all = INT64_MAX;
  return static_cast<int>(std::clamp<int64_t>(std::min(pieces, all / grain), 1, thread_limit(context)));
}

}  // namespace tilewright::detail
