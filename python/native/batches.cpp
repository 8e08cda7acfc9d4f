#include "batches.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "module.h"

namespace tilewright::python {
namespace {

constexpr int kRuntimeBatchRank = 2;

/// The lowest address of an array that is not empty, and the one after its highest.
std::pair<std::uintptr_t, std::uintptr_t> bounds_of(const Array& array) {
  auto begin = reinterpret_cast<std::uintptr_t>(array.data);
  std::uintptr_t end = begin + array.element_bytes;
  for (int d = 0; d < array.rank; ++d) {
    (array.strides[d] < 0 ? begin : end) +=
        static_cast<std::uintptr_t>(array.strides[d]) * (array.shape[d] - 1) * array.element_bytes;
  }
  return {begin, end};
}

bool is_empty(const Array& array) { return std::ranges::count(array.extents(), 0) != 0; }

}  // namespace

Batch::Batch(std::span<Array* const> stacks) : out_(*stacks.front()) {
  // With nothing to compute, one call on an empty batch still checks the arguments.
  if (out_.rank > 2 && is_empty(out_)) {
    for (Array* stack : stacks) {
      while (stack->rank > 3) stack->erase_dimension(0);
      stack->shape[0] = 0;
    }
  }
  for (int d = out_.rank - 3; d >= 0; --d) {
    const int64_t extent = out_.shape[d];
    const auto continues_next = [d](const Array* stack) {
      int64_t span = 0;
      return d + 3 < stack->rank &&
             !__builtin_mul_overflow(stack->strides[d + 1], stack->shape[d + 1], &span) &&
             stack->strides[d] == span;
    };
    if (extent != 1 && !std::ranges::all_of(stacks, continues_next)) continue;
    for (Array* stack : stacks) {
      stack->erase_dimension(d);
      stack->shape[d] *= extent;
    }
  }
  looped_ = std::max(out_.rank - 2 - kRuntimeBatchRank, 0);
  for (int d = 0; d < looped_; ++d) calls_ *= out_.shape[d];
}

tilewright_view Batch::part(const Array& stack, int64_t call) const {
  int64_t offset = 0;
  for (int d = looped_; d-- > 0; call /= stack.shape[d]) offset += call % stack.shape[d] * stack.strides[d];
  return {stack.data + offset * stack.element_bytes, stack.type, stack.rank - looped_, stack.shape + looped_,
          stack.strides + looped_};
}

void Batch::check_out() const {
  if (calls_ == 1) return;
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (int d = 0; d < out_.rank; ++d) steps.emplace_back(std::abs(out_.strides[d]), out_.shape[d] - 1);
  std::ranges::sort(steps);
  int64_t reach = 0;
  for (const auto& [stride, count] : steps) {
    if (count > 0 && stride <= reach) refuse_value("matmul: out may overlap itself");
    reach += stride * count;
  }
}

void Batch::check_apart(const Array& input, bool may_be_out) const {
  if (calls_ == 1 || is_empty(input)) return;
  const bool is_out = may_be_out && input.data == out_.data && input.element_bytes == out_.element_bytes &&
                      std::equal(out_.strides, out_.strides + out_.rank, input.strides);
  const auto [begin, end] = bounds_of(input);
  const auto [out_begin, out_end] = bounds_of(out_);
  if (!is_out && begin < out_end && out_begin < end) refuse_value("matmul: out may overlap %s", input.name);
}

}  // namespace tilewright::python
