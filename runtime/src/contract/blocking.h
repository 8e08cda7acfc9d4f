// The decisions of one walk: its tiles, blocks and pieces, what is copied, and where each buffer is.
#pragma once

#include "contract/contraction.h"

namespace tilewright::detail {

/// Everything about a walk that the shapes, the strides and the rule decide. It does not depend on any
/// address, so it can size the workspace before there is data.
struct Blocking {
  /// Where the sums stay between the blocks of k.
  enum class Home : std::uint8_t { none, out, piece, whole };

  /// Byte offsets in a worker's part of the workspace.
  struct Buffers {
    int64_t lhs, lhs_gathered, rhs, piece_sums, tile_sums;
    int64_t lhs_ones, rhs_ones, row_sums, column_sums, found_scales, found_zeros;
  };

  Blocking(const Contraction& contraction, const MatmulRule& rule, int threads);

  /// From a cache line boundary. Saturates if it is too large to exist.
  int64_t workspace_bytes = 0;

  int workers = 1;
  int64_t tile[3];
  int64_t block[3];
  int64_t piece[2];
  int64_t pieces[2];  // along m and n
  /// The k that the regular blocks cover. One more block takes the partial tile after it, if there is one.
  int64_t regular_k;
  int64_t k_blocks;

  // What happens to each operand in this walk, which may be more than its rule asks.
  PackLevel lhs;
  PackLevel rhs;
  Home home;
  bool converts_lhs;
  bool gathers_lhs;   // copies it row by row before converting
  bool copies_sums;   // the kernels sum in a tile buffer, which is copied from and to the home
  bool copies_tiles;  // some operand is copied for each tile
  bool fuses_copy;
  bool reads_start;  // in place
  bool subtracts_lhs_zero;
  bool finds_column_sums;
  int32_t lhs_offset;
  int64_t converted_row;  // stride of a converted lhs
  int64_t tile_row;       // stride of the tile buffer

  Buffers buffers = {};
  int64_t worker_bytes = 0;
  // Byte offsets in the workspace, after the workers' parts.
  int64_t whole_lhs = 0;
  int64_t whole_rhs = 0;
  int64_t whole_sums = 0;

 private:
  void choose_levels(const Contraction& contraction, const MatmulRule& rule);
  void choose_depth(const Contraction& contraction, const MatmulRule& rule);
  void choose_home(const Contraction& contraction, const MatmulRule& rule);
  bool may_shorten_tile(const Contraction& contraction, const MatmulRule& rule) const;
  void choose_pieces(const Contraction& contraction, const MatmulRule& rule, int threads);
  void place_buffers(const Contraction& contraction, const MatmulRule& rule);
};

}  // namespace tilewright::detail
