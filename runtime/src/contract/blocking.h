// The decisions of one walk: its tiles, blocks and pieces, what is copied, and where each buffer is.
//
// Threads share out the result in pieces. A piece is walked in blocks that fit the caches, and a block in
// tiles. A rule only asks for these sizes and copies. The shapes and strides of a call decide what it really
// gets.
#pragma once

#include <algorithm>

#include "contract/caches.h"
#include "contract/contraction.h"

namespace tilewright::detail {

/// Whether a block of that depth, with that many rows and columns, keeps to the rule's shares of the caches.
/// The sizes are small enough not to overflow.
inline bool fits_caches(const MatmulRule& rule, Caches caches, int64_t m, int64_t n, int64_t depth) {
  const int64_t swept = rule.inner_tiles == kN ? n : m;
  return depth * rule.l1_bytes_per_k <= caches.l1 && depth * swept * rule.l2_bytes_per_element <= caches.l2;
}

/// The most bytes in a copy of the lhs, kM, or of the rhs, kN, that the rule did not ask for.
inline int64_t forced_room(const MatmulRule& rule, Loop input) {
  // A rule has a factor of 0 if no schedule gave it that key.
  const int64_t lhs_factor = rule.lhs_copy_factor != 0 ? rule.lhs_copy_factor : 2;
  return input == kM ? lhs_factor * rule.sums_bytes : rule.sums_bytes / 2;
}

/// Everything about a walk that the shapes, the strides, the caches and the rule decide. It does not depend
/// on any address, so it can size the workspace before there is data.
struct Blocking {
  /// Where the sums stay between the blocks of k.
  enum class Home : std::uint8_t {
    none,   // there is one block of k, and each tile goes straight to the epilogue
    out,    // in the result itself
    piece,  // in a worker's buffer for one piece, since out cannot hold them or the rule packs it by block
    whole,  // in one buffer for the whole result, as the rule asks
  };

  /// The chain's sums may start anywhere within this many bytes of their offset. It is the distance at which
  /// addresses share a set of L1.
  static constexpr int64_t kChainSlack = 4096;

  /// Byte offsets in a worker's part of the workspace.
  struct Buffers {
    int64_t lhs, lhs_gathered, rhs, piece_sums, chain_sums, tile_sums;
    int64_t lhs_ones, rhs_ones, row_sums, column_sums, found_scales, found_zeros;
  };

  Blocking(const Contraction& contraction, const MatmulRule& rule, int threads, Caches caches = cpu_caches());

  /// From a cache line boundary. Saturates if it is too large to exist.
  int64_t workspace_bytes = 0;

  int workers = 1;
  int64_t tile[3];
  int64_t block[3];
  int64_t piece[2];
  int64_t pieces[2];  // along m and n
  /// On this many threads or on fewer, a tile may be narrower than the rule's.
  bool may_narrow = false;
  /// The k that the regular blocks cover. One more block takes the partial tile after it, if there is one.
  int64_t regular_k;
  int64_t k_blocks;

  // The chains of chains.h.
  /// The blocks of k in one chain.
  int64_t chain_blocks;
  /// The most tiles of k in one call of a kernel. A deeper block is several chains.
  int64_t chain_steps = INT64_MAX;
  /// The contraction's start is added to the first chain when that ends.
  bool adds_start_last = false;
  /// A chain takes several calls while the home holds the total, so it has a buffer for the whole piece.
  bool keeps_chain = false;

  // What happens to each operand in this walk, which may be more than its rule asks.
  PackLevel lhs;
  PackLevel rhs;
  Home home;
  /// The kernels read another type than the lhs has, so a stage converts each block as it is copied.
  bool converts_lhs;
  /// A block of the lhs is copied row by row. That is quickest where only its strides force the copy and it
  /// has runs of adjacent k, as the windows of a convolution have.
  bool copies_lhs_rows;
  /// The converting stage reads only rows of adjacent elements, so any other lhs is first copied into such
  /// rows.
  bool gathers_lhs;
  /// The kernels sum in a tile buffer, which is copied from and to the home. Either the rule asks for that,
  /// or the kernels cannot store at the home's strides.
  bool copies_sums;
  /// Some operand is copied for each tile, which rules out the walker's fast loop over tiles.
  bool copies_tiles;
  /// The first kernel on each panel of the rhs packs it as it multiplies, which saves a pass over the block.
  bool fuses_copy;
  /// The blocks of the rhs are packed into one buffer for all the pieces, by whichever needs each first.
  bool shares_rhs = false;
  /// The kernels can read the sums' starting values where they lie. If not, each tile of them is copied.
  bool reads_start;
  /// The lhs that the kernels read has a zero point, its own or lhs_offset. The sums then need that zero
  /// point times each column's sum of the rhs taken off.
  bool subtracts_lhs_zero;
  /// Those column sums did not come with a prepacked rhs, so the walk multiplies it by a row of ones.
  bool finds_column_sums;
  /// What converting adds to each element of an 8-bit lhs, where the kernels read the other signedness.
  int32_t lhs_offset;
  int64_t lhs_row;   // stride of an lhs that is copied row by row
  int64_t tile_row;  // stride of the tile buffer

  Buffers buffers = {};
  int64_t worker_bytes = 0;
  // Byte offsets in the workspace, after the workers' parts.
  int64_t whole_lhs = 0;
  int64_t whole_rhs = 0;
  int64_t whole_sums = 0;
  int64_t panel_states = 0;  // if the rhs is shared: an int32 for each panel of each block of k

 private:
  void choose_levels(const Contraction& contraction, const MatmulRule& rule);
  void choose_depth(const Contraction& contraction, const MatmulRule& rule, Caches caches);
  void choose_chains(const Contraction& contraction, const MatmulRule& rule);
  void choose_home(const Contraction& contraction, const MatmulRule& rule);
  int64_t forced_bytes(const Contraction& contraction, const MatmulRule& rule, Loop input) const;
  void limit_blocks(const Contraction& contraction, const MatmulRule& rule, Caches caches);
  bool may_shorten_tile(const Contraction& contraction, const MatmulRule& rule) const;
  int64_t column_unit(const Contraction& contraction, const MatmulRule& rule) const;
  void choose_pieces(const Contraction& contraction, const MatmulRule& rule, int threads);
  void choose_grid(const Contraction& contraction, const MatmulRule& rule, int64_t wanted);

  void choose_sharing(const Contraction& contraction, const MatmulRule& rule);
  void place_buffers(const Contraction& contraction, const MatmulRule& rule);
};

}  // namespace tilewright::detail
