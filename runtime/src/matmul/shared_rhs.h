// One packed copy of the rhs for all the pieces of a walk, so that pieces above one another do not each pack
// the same blocks.
//
// Whoever needs a panel first packs it. Threads that come to a block together so divide its panels among
// them. Nobody relies on a piece that has not begun, so this also works if the pieces run one after another.
#pragma once

#include "contract/blocking.h"
#include "contract/move_table.h"

namespace tilewright::detail {

class SharedRhs {
 public:
  /// Call it before the pieces start, for a blocking that shares its rhs.
  SharedRhs(const Contraction& contraction, const MatmulRule& rule, const Blocking& blocking,
            Address workspace);

  /// Sees to it that `packed()` holds that block, which is number `k_index` along k. False if it cannot,
  /// because a thread has stalled in the middle of one of its panels.
  bool obtain(const Movers& movers, int64_t k_index, Span depth, Span columns) const;

  const Operand& packed() const { return packed_; }

 private:
  enum State : int32_t { kEmpty, kPacking, kReady };

  Operand source_;
  Operand packed_;
  int64_t tile_k_;
  int64_t tile_n_;
  int64_t panels_;  // in one block of k
  std::atomic<int32_t>* states_;
};

}  // namespace tilewright::detail
