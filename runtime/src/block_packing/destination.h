// What packing and quantizing share: the memory that they fill, and the walk over it.
//
// A kernel fills a strip, which is some columns that are neighbours in one panel and in one part. So parts
// may meet anywhere, and the last panel needs no kernel of its own.
#pragma once

#include <algorithm>
#include <memory>

#include "block_packing/parts.h"
#include "contract/block_packer.h"
#include "contract/block_source.h"
#include "support/region.h"
#include "threads/parallel.h"

namespace tilewright::detail {

struct Strip {
  std::size_t part;
  int64_t first_in_part;
  int64_t first;  // in the whole matrix
  int64_t columns;
};

class Destination {
 public:
  /// Call first. It checks all its arguments. `memory` may be null, and must outlive this.
  Status plan(const char* operation, const BlockPacker* packer, const BlockLayout& layout,
              const BlockMemory* memory, const Context& context);
  /// Refuses a source that is not valid, or that overlaps the caller's memory.
  Status check_source(const Region& source) const;
  /// Call once nothing but this can fail, or if the caller gave no memory. It zeroes the padding.
  Status open();
  /// Hands over the memory.
  BlockMatrix finish();

  const BlockLayout& layout() const { return layout_; }
  const PackKernels& kernels() const { return *kernels_; }

  /// Fills in where a strip's blocks go, from the row `first_k` on, and how many there are.
  void aim(PackArguments& arguments, int64_t column, int64_t first_k, int64_t depth) const;

  /// Calls `body(strip)` for every strip, on the context's threads. `width(part)` gives a part's columns.
  template <class Width, class Body>
  void for_each_strip(const Width& width, const Body& body) const {
    if (bytes_ == 0) return;
    const int64_t each = ceil_div(kPieceBytes, panel_bytes_) * kPanelColumns;
    run_pieces(context_, thread_limit(context_), ceil_div(end_ - first_, each), [&](int, int64_t piece) {
      int64_t column = first_ + piece * each;
      const int64_t end = std::min(column + each, end_);
      int64_t part_start = 0;
      for (std::size_t part = 0; column < end; ++part) {
        const int64_t part_end = part_start + width(part);
        while (column < std::min(part_end, end)) {
          const int64_t next = std::min({round_up(column + 1, kPanelColumns), part_end, end});
          body(Strip{part, column - part_start, column, next - column});
          column = next;
        }
        part_start = part_end;
      }
    });
  }

 private:
  /// What a thread packs at a time. It takes many times as long as waking that thread does.
  static constexpr int64_t kPieceBytes = 128 << 10;

  const char* operation_ = nullptr;
  const PackKernels* kernels_ = nullptr;
  BlockLayout layout_;
  Context context_;
  int64_t first_ = 0;  // the columns of the band
  int64_t end_ = 0;
  int64_t panel_bytes_ = 0;
  int64_t bytes_ = 0;
  void* data_ = nullptr;
  bool is_callers_ = false;
  std::unique_ptr<void, Free> owned_;
};

}  // namespace tilewright::detail
