// Spreads the prefetching of the next rhs block over the kernel calls of this one. Each call fetches a few
// cache lines in each of its steps, at one stride, so it is given one strip of the block at a time.
#pragma once

#include "contract/matmul_arguments.h"
#include "contract/operand.h"

namespace tilewright::detail {

class Lookahead {
 public:
  /// Nothing to fetch.
  Lookahead() = default;

  Lookahead(const Operand& rhs, Span depth, Span columns, int lines) : line_bytes_(lines * kCacheLine) {
    const int64_t bytes = size_of(rhs.type);
    first_ = rhs.at(depth.first, columns.first);
    if (rhs.columns.tile != 0) {
      // A packed panel is read from start to end, as one strip of consecutive lines.
      const int64_t panel = rhs.at(depth.end(), columns.first) - first_;
      set(ceil_div(columns.size, rhs.columns.tile), rhs.columns.outer * bytes, panel / line_bytes_,
          line_bytes_);
    } else if (rhs.columns.inner == 1) {
      set(ceil_div(columns.size * bytes, line_bytes_), line_bytes_, depth.size, rhs.rows.inner * bytes);
    } else if (rhs.rows.inner == 1) {
      set(ceil_div(depth.size * bytes, line_bytes_), line_bytes_, columns.size, rhs.columns.inner * bytes);
    }
  }

  /// Points a call at the next strip, or at a line that is in the cache anyway.
  void aim(TileArguments& arguments) {
    if (strips_ == 0) {
      arguments.prefetch = arguments.lhs;
      arguments.prefetch_step = 0;
      return;
    }
    arguments.prefetch = first_ + done_ * step_;
    arguments.prefetch_step = static_cast<int32_t>(step_);
    done_ += arguments.steps;
    if (done_ < length_) return;
    done_ = 0;
    first_ += strip_stride_;
    --strips_;
  }

 private:
  void set(int64_t strips, int64_t strip_stride, int64_t length, int64_t step) {
    strips_ = strips;
    strip_stride_ = strip_stride;
    length_ = length;
    step_ = step;
  }

  int64_t line_bytes_ = 0;
  Address first_ = 0;
  int64_t strips_ = 0;
  int64_t strip_stride_ = 0;
  int64_t length_ = 0;  // steps in a strip
  int64_t step_ = 0;
  int64_t done_ = 0;
};

}  // namespace tilewright::detail
