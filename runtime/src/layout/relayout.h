// One description of every pack, unpack, pad, transpose and fill: a plain tensor, and a packed one that cuts
// each of its dimensions into tiles. A pad or a transpose has tiles of one element, and a fill has an empty
// plain tensor. A block of a Relayout is a Relayout too.
#pragma once

#include "contract/move_table.h"
#include "layout/move.h"
#include "tilewright/context.h"

namespace tilewright::detail {

/// How one plain dimension lies in the packed tensor.
struct Cut {
  int64_t extent;  // in the plain tensor
  int64_t tile;
  int64_t tiles;
  int64_t low;  // the tiles of padding that come first

  // Strides, in elements.
  int64_t plain;
  int64_t inner;  // within a tile
  int64_t outer;  // from one tile to the next
};

struct Relayout {  // NOLINT(*-member-init)
  bool packs;      // from the plain tensor to the packed one, or else back
  Address from;
  Address to;
  std::uint64_t padding;
  int rank;
  Cut cuts[kMaxRank];

  std::span<const Cut> each_cut() const { return {cuts, static_cast<std::size_t>(rank)}; }
  bool has_no_plain_elements() const;
  int64_t written_elements() const;
};

/// Cuts it into a few boxes of elements, each of which is a strided copy or a strided fill, and walks those.
/// With no context, it stays on this thread.
void move_boxes(const Mover& mover, const Relayout& relayout, const Context* context);

/// The same, with a kernel that streams the whole tiles straight to the result. False, with nothing done, if
/// the mover has none that suits the result's layout and alignment.
bool stream_boxes(const Mover& mover, const Relayout& relayout, const WalkRule& rule, const Context& context);

}  // namespace tilewright::detail
