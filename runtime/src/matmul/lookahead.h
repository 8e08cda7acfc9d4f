// Spreads the prefetching of the next rhs block over the kernel calls of this one. Each call fetches a few
// cache lines in each of its steps, at one stride, so it is given one strip of the block at a time.
//
// No call may run on far beyond its strip. There may be no page there, and a prefetch of such an address
// walks the page tables every time, since the CPU caches only the pages that it finds.
#pragma once

#include <algorithm>

#include "contract/matmul_arguments.h"
#include "contract/operand.h"

namespace tilewright::detail {

class Lookahead {
 public:
  /// Nothing to fetch.
  Lookahead() = default;

  Lookahead(const Operand& rhs, Span depth, Span columns, int lines)
      : first_(rhs.at(depth.first, columns.first)) {
    const int64_t bytes = size_of(rhs.type);
    const int64_t at_once = lines * kCacheLine;
    if (rhs.columns.tile != 0) {
      // A packed panel is read from start to end, as one strip of consecutive lines.
      const int64_t panel = static_cast<int64_t>(rhs.at(depth.end(), columns.first) - first_);
      set(ceil_div(columns.size, rhs.columns.tile), rhs.columns.outer * bytes, panel / at_once, at_once);
    } else if (rhs.columns.inner == 1) {
      set(ceil_div(columns.size * bytes, at_once), at_once, depth.size, rhs.rows.inner * bytes);
    } else if (rhs.rows.inner == 1) {
      set(columns.size, rhs.columns.inner * bytes, ceil_div(depth.size * bytes, at_once), at_once);
    }
  }

  bool is_done() const { return strips_ == 0; }

  /// A line in every step is more than memory gives one core, and keeps a kernel from its bursts. So as many
  /// strips as the block's `calls` of the largest kernel have time for are fetched at a line in each burst.
  void pace(int64_t calls, int64_t steps, int burst) {
    bursts_ = steps / burst;
    if (bursts_ == 0) return;
    const int64_t hurried = ceil_div(length_, steps);  // the calls for one strip
    const int64_t extra = ceil_div(length_, bursts_) - hurried;
    paced_strips_ = extra == 0 ? strips_ : (calls - strips_ * hurried) / extra;
  }

  /// Points a call of one tile at the next strip, or at a line that is in the cache anyway.
  void aim(TileArguments& arguments, bool is_largest_kernel) {
    arguments.prefetch = arguments.at.lhs;
    arguments.prefetch_step = arguments.burst_prefetch_step = 0;
    if (is_done()) return;
    const bool is_paced = is_largest_kernel && strips_ <= paced_strips_;
    const int64_t steps = is_paced ? bursts_ : arguments.steps;
    int32_t& stride = is_paced ? arguments.burst_prefetch_step : arguments.prefetch_step;
    if (length_ >= steps || step_ <= kMostAtOnce) {
      // The last call for a strip overlaps the one before. A short stretch is fetched in smaller steps.
      arguments.prefetch = first_ + std::max<int64_t>(std::min(done_, length_ - steps), 0) * step_;
      stride = static_cast<int32_t>(length_ >= steps ? step_ : ceil_div(length_ * step_, steps));
    } else if (2 * length_ > steps) {
      // The last block of k is a little shorter than the others, so this begins in the block before it.
      arguments.prefetch = first_ - (steps - length_) * step_;
      stride = static_cast<int32_t>(step_);
    }
    done_ += steps;
    if (done_ < length_) return;
    done_ = 0;
    first_ += strip_stride_;
    --strips_;
  }

 private:
  /// The most that a step fetches. With no larger a stride than this, a strip is one stretch of memory.
  static constexpr int64_t kMostAtOnce = 16 * kCacheLine;

  void set(int64_t strips, int64_t strip_stride, int64_t length, int64_t step) {
    strips_ = length > 0 && step > 0 ? strips : 0;
    strip_stride_ = strip_stride;
    length_ = length;
    step_ = step;
  }

  Address first_ = 0;
  int64_t strips_ = 0;
  int64_t strip_stride_ = 0;
  int64_t length_ = 0;  // steps in a strip
  int64_t step_ = 0;
  int64_t done_ = 0;
  int64_t bursts_ = 0;        // in one call
  int64_t paced_strips_ = 0;  // the last ones
};

}  // namespace tilewright::detail
