// A small product's calls of kernels, written out with addresses that count from each operand's start. Making
// them again on other data needs no rule, and no decision.
#pragma once

#include <cstddef>

#include "matmul/direct_product.h"

namespace tilewright::detail {

class KernelCalls {
 public:
  static constexpr int kMostCalls = 6;
  static constexpr std::size_t kCallBytes = 40;

  /// False if the product needs copies or chains, or so many calls that working them out anew is a small part
  /// of the time.
  template <int kBytes>
  bool record(const DirectProduct& product);

  /// The addresses are the caller's own, before any transposing.
  [[gnu::always_inline]] void replay(Address lhs, Address rhs, Address out) const {
    if (is_transposed_) std::swap(lhs, rhs);
    TileArguments arguments;
    arguments.at.start = address_of(zero_sums);
    arguments.at.addend = arguments.advance.start = arguments.advance.addend = arguments.prefetch_advance = 0;
    arguments.prefetch = lhs;
    arguments.prefetch_step = arguments.burst_prefetch_step = 0;
    arguments.steps = steps_;
    arguments.last_depth = last_depth_;
    arguments.lhs_row = lhs_row_;
    arguments.lhs_step = lhs_step_;
    arguments.rhs_step = rhs_step_;
    arguments.rhs_inner = rhs_inner_;
    arguments.rhs_panel = rhs_panel_;
    arguments.start_row = adds_first_ ? out_row_ : 0;
    arguments.sums_row = arguments.addend_row = out_row_;
    arguments.is_fresh = is_fresh_;
    const Call* call = calls_;
    do {
      arguments.at.lhs = lhs + call->at.lhs;
      arguments.at.rhs = rhs + call->at.rhs;
      arguments.at.sums = out + call->at.out;
      arguments.advance.lhs = call->advance.lhs;
      arguments.advance.rhs = call->advance.rhs;
      arguments.advance.sums = call->advance.out;
      arguments.columns = call->columns;
      arguments.repeats = call->repeats;
      if (is_fresh_ == 0) [[unlikely]] {
        (adds_first_ ? arguments.at.start : arguments.at.addend) = arguments.at.sums;
        (adds_first_ ? arguments.advance.start : arguments.advance.addend) = arguments.advance.sums;
      }
      call->kernel(&arguments);
    } while (++call != calls_ + count_);
  }

  /// How many of its first bytes mean anything.
  std::size_t used_bytes() const { return offsetof(KernelCalls, calls_) + count_ * sizeof(Call); }

 private:
  /// In bytes. The limits of direct.h keep them small.
  struct Offsets {
    std::uint32_t lhs, rhs, out;
  };
  struct alignas(8) Call {
    Kernel kernel;
    Offsets at;
    Offsets advance;
    int32_t columns, repeats;
  };
  static_assert(sizeof(Call) == kCallBytes);

  // Nothing is initialized before `record`, since that would take as long as a small product.
  int32_t steps_, last_depth_, lhs_row_, lhs_step_, rhs_step_, rhs_inner_, rhs_panel_, out_row_;
  int32_t is_fresh_;
  std::uint8_t count_;
  bool adds_first_, is_transposed_;
  Call calls_[kMostCalls];
};

}  // namespace tilewright::detail
