#include "layout/relayout.h"

#include <algorithm>

#include "layout/walk.h"
#include "os/store_fence.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

class Boxes {  // NOLINT(*-member-init)
 public:
  Boxes(const Mover& mover, const Relayout& relayout, const Context* context)
      : mover_(mover), relayout_(relayout), cuts_(relayout.each_cut()), context_(context) {
    for (int c = 0; c < relayout.rank; ++c) {
      const Cut& cut = cuts_[c];
      whole_[c] = cut.tile == 1 ? cut.extent : cut.extent / cut.tile;
      rest_[c] = cut.extent - whole_[c] * cut.tile;
      if (whole_[c] != 0 && rest_[c] != 0) either_ |= 1U << c;
    }
  }

  /// Fills the spare tiles and the end of each partial one. Where that end lies in pieces of less than a
  /// cache line, it is quicker to fill the whole tile, so this comes before the copies.
  void fill_padding() const {
    Dim box[2 * kMaxRank];  // the tiles of each cut, and then one tile
    int64_t tiles = 1, whole_tiles = 1;
    bool has_partial_tiles = false;
    for (int c = 0; c < relayout_.rank; ++c) {
      box[c] = {cuts_[c].tiles, 0, cuts_[c].outer};
      box[relayout_.rank + c] = {cuts_[c].tile, 0, cuts_[c].inner};
      tiles *= cuts_[c].tiles;
      whole_tiles *= whole_[c];
      has_partial_tiles |= rest_[c] != 0;
    }
    if (whole_tiles == tiles) return;
    // One fill, where most tiles need it.
    if (whole_tiles == 0 || (has_partial_tiles && 2 * whole_tiles < tiles)) return fill(0, box);
    // The box shrinks to the source's tiles one dimension at a time, and what it leaves behind is filled.
    int64_t corner = 0;
    for (int c = 0; c < relayout_.rank; ++c) {
      const Cut& cut = cuts_[c];
      const auto fill_tiles = [&](int64_t first, int64_t count, int64_t skipped) {
        if (count == 0) return;
        box[c].extent = count;
        box[relayout_.rank + c].extent = cut.tile - skipped;
        fill(corner + first * cut.outer + skipped * cut.inner, box);
        box[relayout_.rank + c].extent = cut.tile;
      };
      const int64_t used = whole_[c] + (rest_[c] != 0 ? 1 : 0);
      fill_tiles(0, cut.low, 0);
      fill_tiles(cut.low + used, cut.tiles - cut.low - used, 0);
      if (rest_[c] != 0) {
        const int64_t piece = (cut.tile - rest_[c]) * magnitude(cut.inner) * mover_.element_bytes;
        fill_tiles(cut.low + whole_[c], 1, piece < kCacheLine ? 0 : rest_[c]);
      }
      box[c].extent = used;
      corner += cut.low * cut.outer;
    }
  }

  /// Copies one box for each choice, in each dimension, between its whole tiles and its partial one. With a
  /// rule, the first and largest box streams.
  void copy_tiles(const WalkRule* streaming = nullptr) const {
    unsigned chosen = 0;
    do {
      const WalkRule* rule = chosen == 0 ? streaming : nullptr;
      run(walk_of(chosen, rule));
      chosen = (chosen - either_) & either_;  // the next subset
    } while (chosen != 0);
  }

  bool may_stream(const WalkRule& rule) const { return walk_of(0, &rule).may_stream(); }

 private:
  /// `chosen` has the bits of the cuts whose partial tile it takes though they have whole ones.
  Walk walk_of(unsigned chosen, const WalkRule* streaming) const {
    const bool packs = relayout_.packs;
    Dim dims[kMaxRank];
    int rank = 0;
    const auto add = [&](int64_t extent, int64_t plain_stride, int64_t packed_stride) {
      dims[rank++] =
          packs ? Dim{extent, plain_stride, packed_stride} : Dim{extent, packed_stride, plain_stride};
    };
    int64_t plain_at = 0;
    int64_t packed_at = 0;
    for (int c = relayout_.rank; c-- > 0;) {
      const Cut& cut = cuts_[c];
      packed_at += cut.low * cut.outer;
      if ((chosen >> c & 1) != 0 || whole_[c] == 0) {
        add(rest_[c], cut.plain, cut.inner);
        plain_at += whole_[c] * cut.tile * cut.plain;
        packed_at += whole_[c] * cut.outer;
      } else {
        if (cut.tile > 1) add(cut.tile, cut.plain, cut.inner);
        if (whole_[c] > 1) add(whole_[c], cut.tile * cut.plain, cut.outer);
      }
    }
    return {streaming != nullptr ? *mover_.streamed : mover_,
            at(relayout_.from, packs ? plain_at : packed_at),
            at(relayout_.to, packs ? packed_at : plain_at),
            dims,
            rank,
            streaming};
  }

  void* at(Address start, int64_t offset) const { return pointer_to(start + offset * mover_.element_bytes); }

  void fill(int64_t offset, const Dim* box) const {
    Dim dims[kMaxRank];
    int rank = 0;
    for (int d = 0; d < 2 * relayout_.rank; ++d) {
      if (box[d].extent != 1) dims[rank++] = {box[d].extent, 0, box[d].to};
    }
    run(Walk(mover_, relayout_.padding, at(relayout_.to, offset), dims, rank));
  }

  void run(Walk&& walk) const {
    const int64_t useful = context_ != nullptr ? walk.useful_threads() : 1;
    const int64_t workers = useful > 1 ? std::min<int64_t>(useful, thread_limit(*context_)) : 1;
    if (workers == 1) {
      walk.run_all();
      if (walk.may_stream()) os::fence_streaming_stores();
      return;
    }
    const int64_t each = ceil_div(walk.blocks(), useful);
    run_pieces(*context_, static_cast<int>(workers), ceil_div(walk.blocks(), each), [&](int, int64_t piece) {
      walk.run(piece * each, std::min((piece + 1) * each, walk.blocks()));
      if (walk.may_stream()) os::fence_streaming_stores();
    });
  }

  const Mover& mover_;
  const Relayout& relayout_;
  std::span<const Cut> cuts_;
  const Context* context_;
  int64_t whole_[kMaxRank];  // the tiles that each plain dimension fills
  int64_t rest_[kMaxRank];   // its elements in the tile after those
  unsigned either_ = 0;      // the cuts that have both
};

}  // namespace

bool Relayout::has_no_plain_elements() const {
  return std::ranges::any_of(each_cut(), [](const Cut& cut) { return cut.extent == 0; });
}

int64_t Relayout::written_elements() const {
  int64_t elements = 1;
  for (const Cut& cut : each_cut()) elements *= packs ? cut.tile * cut.tiles : cut.extent;
  return elements;
}

void move_boxes(const Mover& mover, const Relayout& relayout, const Context* context) {
  const Boxes boxes(mover, relayout, context);
  if (relayout.packs) boxes.fill_padding();
  if (!relayout.has_no_plain_elements()) boxes.copy_tiles();
}

bool stream_boxes(const Mover& mover, const Relayout& relayout, const WalkRule& rule,
                  const Context& context) {
  if (mover.streamed == nullptr || relayout.has_no_plain_elements()) return false;
  const Boxes boxes(mover, relayout, &context);
  if (!boxes.may_stream(rule)) return false;
  if (relayout.packs) boxes.fill_padding();
  boxes.copy_tiles(&rule);
  return true;
}

}  // namespace tilewright::detail
