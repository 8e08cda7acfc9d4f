// NumPy's matmul takes any number of batch dimensions, and the runtime's takes two. Most batches come down to
// that many once neighbouring dimensions are merged, and a loop of calls does the rest.
#pragma once

#include "arrays.h"

namespace tilewright::python {

/// Stacks of matrices that have the same batch dimensions. The first is out, and the others are inputs.
class Batch {
 public:
  /// Merges dimensions, in the arrays themselves.
  explicit Batch(std::span<Array* const> stacks);

  /// How many calls of the runtime it takes.
  int64_t calls() const { return calls_; }
  /// What one call takes of a stack.
  tilewright_view part(const Array& stack, int64_t call) const;

  /// The runtime compares only the parts that one call has. So with several calls, these throw ValueError
  /// unless out's elements are plainly distinct, and unless the input lies wholly before or after them.
  void check_out() const;
  void check_apart(const Array& input, bool may_be_out = false) const;

 private:
  const Array& out_;
  int looped_ = 0;  // dimensions
  int64_t calls_ = 1;
};

}  // namespace tilewright::python
