// Matmuls with two batch dimensions. The walker knows only the inner one. A call is planned for the first
// index of the outer one, and that plan is pointed at each index in turn, so the bits are those of a separate
// call for each. The pieces of all those products are one job for the threads.
#pragma once

#include "matmul/request.h"

namespace tilewright::detail {

/// The operands that may differ along the outer batch. One that a call lacks, and a packed rhs, have rank 0.
struct NestedViews {
  AnyView lhs;
  AnyView rhs;
  AnyView out;
  AnyView residual;
  AnyView gate;

  /// If one stride steps through both batch dimensions of every view, makes them one and returns true. The
  /// views have passed a request's checks. One batch may then become one tall lhs, which reads the rhs once.
  /// Only with a packed rhs does that keep the bits.
  bool merge_batches();

  /// The same options, with this residual and this gate.
  template <class Options>
  Options in(Options options) const {
    options.residual = residual;
    options.gate = gate;
    return options;
  }
};

/// The product at one index of the outer batch, for a request whose epilogue is attached.
struct InnerProduct {
  InnerProduct(const Request& request, const NestedViews& views, int64_t index);
  InnerProduct(const InnerProduct&) = delete;
  InnerProduct& operator=(const InnerProduct&) = delete;

  Contraction contraction;
  Epilogue epilogue;
};

}  // namespace tilewright::detail
