// Matmuls with two batch dimensions. The walker knows only the inner one. A call is planned for the first
// index of the outer one, and that plan is pointed at each index in turn, so the bits are those of a separate
// call for each. The pieces of all those products are one job for the threads.
#pragma once

#include "matmul/request.h"
#include "os/float_state.h"

namespace tilewright::detail {

/// The operands that may differ along the outer batch. One that a call lacks, and a packed rhs, have rank 0.
struct NestedViews {
  AnyView lhs;
  AnyView rhs;
  AnyView out;
  AnyView residual;
  AnyView gate;

  /// If one stride steps through both batch dimensions of every view, makes them one and returns true. The
  /// views have passed a request's checks.
  bool merge_batches();
};

/// Runs a call that has been planned with a most_rank of 4. If the two batches are better off as one, it
/// returns multiply(lhs, out, options) instead, with views of rank 3.
template <class Call, class Multiply>
Status run_nested(const Call& call, const AnyView& lhs, const AnyView& rhs, const AnyView& out,
                  std::size_t* workspace_bytes, const Multiply& multiply) {
  NestedViews views = {lhs, rhs, out, call.options.residual, call.options.gate};
  // One batch may become one tall lhs, which reads the rhs once. Only with a packed rhs does that keep the
  // bits.
  if (call.request.contraction.prepacked && views.merge_batches()) {
    typename Call::Options options = call.options;
    options.residual = views.residual;
    options.gate = views.gate;
    return multiply(views.lhs, views.out, options);
  }
  const os::RoundingToNearest rounding(call.rounds_to_nearest());
  return call.request.run_nested(views, workspace_bytes);
}

}  // namespace tilewright::detail
