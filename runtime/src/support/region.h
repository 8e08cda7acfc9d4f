// The checks that every operation makes on its views, whatever their rank and element type.
#pragma once

#include <cstdint>

#include "contract/basics.h"
#include "tilewright/status.h"
#include "tilewright/view.h"

namespace tilewright::detail {

/// A rank-8 tensor with every dimension tiled.
inline constexpr int kMaxRegionRank = 16;

/// The bytes that a view covers, under the name that messages give it. Borrows the shape and strides.
struct Region {
  const char* name;
  const void* data;
  int element_bytes;
  int rank;
  const int64_t* shape;
  const int64_t* strides;

  bool empty() const {
    for (int d = 0; d < rank; ++d) {
      if (shape[d] == 0) return true;
    }
    return false;
  }
};

template <class T, std::size_t Rank>
Region region_of(const char* name, const View<T, Rank>& view, int element_bytes) {
  return {name, view.data, element_bytes, Rank, view.shape.data(), view.strides.data()};
}

/// Borrows `count` too.
inline Region bytes_region(const char* name, const void* data, const int64_t& count) {
  static constexpr int64_t kAdjacent = 1;
  return {name, data, 1, 1, &count, &kAdjacent};
}

/// A list of numbers for a message, such as "3x5" or "?x5". Too long a list is cut.
class ListText {
 public:
  ListText(const int64_t* values, int count, const char* separator = "x");
  explicit ListText(const Region& region) : ListText(region.shape, region.rank) {}
  const char* c_str() const { return text_; }

 private:
  char text_[128];
};

/// Refuses negative extents, null or misaligned data, and a view too large for the address space. Once it
/// passes, the element count and every byte offset within the view fit 60 bits.
Status check_region(const char* operation, const Region& region);

/// Refuses an output in which two indices reach the same element. `out` has passed check_region.
Status check_distinct_elements(const char* operation, const Region& out);

/// Refuses an output that shares a byte with `other`. Both have passed check_region. The answer is exact, so
/// interleaved views and blocks of one array pass; strides too tangled to decide quickly are refused.
Status check_disjoint(const char* operation, const Region& out, const Region& other);

}  // namespace tilewright::detail
