// Cuts a Relayout into blocks that each fit a small buffer. Blocks that follow one another in the source make
// up a band, which is read from memory as a whole.
#pragma once

#include "layout/relayout.h"

namespace tilewright::detail {

/// The elements of one side of a block, as stretches of adjacent bytes in the order of their addresses.
struct Stretches {  // NOLINT(*-member-init)
  Address start;    // the lowest
  int element_bytes;
  /// The first is a stretch. `from` is the stride in the tensor, and `to` the one in a buffer for the block.
  Dim dims[kMaxRank + 1];
  int rank;

  int64_t bytes() const { return dims[0].extent * element_bytes; }
};

/// Where a band or a block starts along each cut, counting the padding.
struct Corner {  // NOLINT(*-member-init)
  int64_t at[kMaxRank];
};

/// The boundary between two blocks seldom falls between two cache lines of the result. So a block may go on a
/// little into the next, and then writes the line that they share.
struct Overlap {
  bool leaves_first_line = false;  // to the block before, unless a stretch starts with that line
  int64_t own_bytes = INT32_MAX;   // of each stretch; it writes the lines that these reach into
};

class Blocks {
 public:
  /// A buffer for `bytes` of elements needs this much, with their overlap and the gaps between stretches.
  static constexpr int64_t room_for(int64_t bytes) {
    const int64_t held = bytes + bytes / kLeastSideForOverlap;
    return held + held / (kCrowdedBytes / kCacheLine);
  }

  /// A block has at most `most_bytes`, counted in the elements that it writes.
  Blocks(const Relayout& whole, const WalkRule& rule, int source_bytes, int element_bytes,
         int64_t most_bytes);

  int64_t bands() const { return bands_; }
  /// That of its first block too.
  void find_band(int64_t number, Corner& corner) const;
  /// Moves on to the next block of the band. False after the last.
  bool advance(Corner& corner) const;

  void get_band(const Corner& corner, Relayout& band) const;
  Overlap get_block(const Corner& corner, Relayout& block) const;

  void find_stretches(const Relayout& block, Side side, Stretches& stretches) const;

  /// The same, and makes `block` use `buffer` in place of that side.
  void move_to_buffer(Relayout& block, Side side, Address buffer, Stretches& stretches) const;

 private:
  /// Stretches of a multiple of this would share a few sets of the cache, so a buffer keeps a line between
  /// them.
  static constexpr int64_t kCrowdedBytes = 1024;
  /// As a multiple of the overlap, which is made twice.
  static constexpr int64_t kLeastSideForOverlap = 4;

  /// A dimension of the source or of the result.
  struct Axis {
    int cut;
    int64_t Cut::* extent;
    int64_t Cut::* stride;
  };
  struct Tensor {
    Axis axes[kMaxRank];  // smallest stride first
    int rank = 0;
    int element_bytes;
    bool is_packed;
  };
  /// The first axis that a block does not cover.
  struct Frontier {
    int cut;          // -1 if it covers all
    int64_t bytes;    // that the block holds up to and along it
    bool is_stretch;  // whether those are adjacent and ascending, and a longer side would only add to them
  };

  const Tensor& tensor(Side side) const { return side == Side::from ? source_ : result_; }
  void list_axes(Tensor& tensor) const;
  Frontier frontier(const Tensor& tensor) const;
  void choose_sides(const WalkRule& rule, int64_t most_bytes);
  void choose_overlap();
  void choose_bands(const WalkRule& rule);
  int64_t band_side(int c) const { return c == band_cut_ ? band_side_ : sides_[c]; }
  void cut_out(const Corner& corner, int longer_cut, int64_t longer_side, Relayout& part) const;

  const Relayout& whole_;
  Tensor source_;
  Tensor result_;
  int64_t sides_[kMaxRank];  // of a block along each cut, in elements: part of a tile, or whole tiles
  int64_t block_bytes_;

  int overlap_cut_ = -1;
  int64_t overlap_ = 0;  // elements
  int64_t own_bytes_ = 0;

  int band_cut_ = -1;
  int64_t band_side_ = 0;
  int64_t per_tile_[kMaxRank];  // the bands in one tile, or 1
  int64_t counts_[kMaxRank];    // the bands along each cut
  int order_[kMaxRank];         // the cuts, innermost first
  int64_t bands_ = 1;
};

}  // namespace tilewright::detail
