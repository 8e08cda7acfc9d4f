#include "contract/blocking.h"

#include <algorithm>
#include <utility>

#include "contract/chains.h"
#include "contract/select.h"
#include "contract/types.h"

namespace tilewright::detail {
namespace {

constexpr int64_t kTooLarge = int64_t{1} << 61;

/// An integer matmul keeps up to four lines of 4-byte values for a piece: the sums of its rows and of its
/// columns, and the scales and the zero points that it finds.
constexpr int64_t kLineBytesPerIndex = 4 * sizeof(int32_t);

// A kernel's offset is a sum of one reach along k and at most three within a tile, and has to stay within
// kMaxKernelOffset.
constexpr int64_t kMaxDepthReach = kMaxKernelOffset / 4;
constexpr int64_t kMaxTileReach = kMaxKernelOffset / 8;

/// Pieces that lie side by side share a cache line in each row, and one thread's prefetcher runs on into the
/// other's lines. Passing them to and fro takes about this part of the work that is worth a thread.
constexpr int64_t kSeamsPerGrain = 64;

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kTooLarge : std::min(product, kTooLarge);
}

/// The multiple of `tile` that cuts `extent` most evenly into parts of at most `most`, or into one if that is
/// 0.
int64_t even_part(int64_t extent, int64_t most, int64_t tile) {
  const int64_t tiles = std::max<int64_t>(ceil_div(extent, tile), 1);
  if (most == 0 || tiles * tile <= most) return tiles * tile;
  return ceil_div(tiles, ceil_div(tiles, std::max<int64_t>(most / tile, 1))) * tile;
}

/// Lowers a limit, in which 0 stands for none.
void limit(int64_t& most, int64_t size) {
  most = std::max<int64_t>(most == 0 ? size : std::min(most, size), 1);
}

bool may_cut_chains(const Contraction& contraction, const MatmulRule& rule) {
  return !contraction.prepacked && row_of(rule.sum).is_float();
}

/// Hands out byte offsets on cache lines.
class Arena {
 public:
  [[gnu::noinline]] int64_t take(int64_t rows, int64_t columns, ElementType type) {
    const int64_t bytes = saturating_product(saturating_product(rows, columns), size_of(type));
    return std::exchange(used_, std::min(used_ + ((bytes + kCacheLine - 1) & -kCacheLine), kTooLarge));
  }
  int64_t used() const { return used_; }

 private:
  int64_t used_ = 0;
};

}  // namespace

Blocking::Blocking(const Contraction& contraction, const MatmulRule& rule, int threads, Caches caches)
    : tile{rule.tile[kM], tile_columns(rule, contraction), rule.tile[kK]} {
  choose_levels(contraction, rule);
  choose_depth(contraction, rule, caches);
  choose_chains(contraction, rule);
  choose_home(contraction, rule);
  limit_blocks(contraction, rule, caches);
  choose_pieces(contraction, rule, threads);
  for (const Loop loop : {kM, kN}) block[loop] = even_part(piece[loop], block[loop], tile[loop]);
  choose_sharing(contraction, rule);
  place_buffers(contraction, rule);
}

void Blocking::choose_levels(const Contraction& contraction, const MatmulRule& rule) {
  const int64_t n = contraction.extent[kN];
  converts_lhs = contraction.lhs.type != rule.kernel_lhs;
  gathers_lhs = converts_lhs && (contraction.lhs.rows.tile != 0 || contraction.lhs.columns.tile != 0 ||
                                 contraction.lhs.columns.inner != 1);
  // An operand that the kernels cannot read where it lies is copied by block, whatever the rule asks.
  lhs = rule.lhs.pack;
  const bool is_coded = contraction.coded_rhs != nullptr;
  if (converts_lhs || (lhs == PackLevel::edges && !is_coded && !rule_reads_lhs(rule, contraction.lhs)))
    lhs = PackLevel::block;
  copies_lhs_rows = converts_lhs || (lhs != rule.lhs.pack && contraction.lhs.columns.inner == 1 &&
                                     !needs_adjacent_rows(rule));
  rhs = contraction.prepacked ? PackLevel::edges : rule.rhs.pack;
  if (rhs == PackLevel::edges && !rule_reads_rhs(rule, contraction.rhs, n, tile[kN])) rhs = PackLevel::block;
  if (is_coded) rhs = rule.rhs.pack;
  reads_start = !contraction.start || rule_reads_sums(rule, *contraction.start, n, tile[kN]);

  const Quantization* quantization = contraction.quantization;
  const bool quantizes = quantization != nullptr && contraction.lhs.type == ElementType::f32;
  lhs_offset = stored_offset(quantizes ? quantization->quantize_to : contraction.lhs.type, rule.kernel_lhs);
  subtracts_lhs_zero = lhs_offset != 0 ||
                       (quantization != nullptr && (quantization->lhs_zero || quantization->find_lhs_scale));
  finds_column_sums = subtracts_lhs_zero && (quantization == nullptr || !quantization->column_sums);
}

void Blocking::choose_depth(const Contraction& contraction, const MatmulRule& rule, Caches caches) {
  const auto& [m, n, k] = contraction.extent;
  // Without masks a kernel reads whole tiles of k, so an operand that is read in place needs its last tile
  // copied and padded.
  const bool ends_ragged = (lhs == PackLevel::edges && !contraction.lhs.padded) ||
                           (rhs == PackLevel::edges && !contraction.rhs.padded);
  regular_k = ends_ragged && tile[kK] > 1 && !rule.masks_depth ? k - k % tile[kK] : k;

  // One kernel call must be able to index a whole block of k. A packed step is at most a padded row of tiles.
  const auto step = [&](PackLevel level, const Axis& axis, bool spans_others, int64_t extent,
                        int64_t tile_size) {
    if (level == PackLevel::edges) return magnitude(depth_strides(axis, tile[kK]).step);
    return saturating_product(spans_others ? extent + tile_size : tile_size, tile[kK]);
  };
  const int64_t stride =
      std::max(step(lhs, contraction.lhs.columns, rule.lhs.order.column_major_tiles, m, tile[kM]),
               step(rhs, contraction.rhs.rows, !rule.rhs.order.column_major_tiles, n, tile[kN]));
  int64_t most = rule.block[kK];
  if (rule.l1_bytes_per_k != 0) limit(most, caches.l1 / rule.l1_bytes_per_k);
  if (rule.l2_bytes_per_element != 0) {
    const int64_t swept =
        std::clamp<int64_t>(contraction.extent[rule.inner_tiles], 1, tile[rule.inner_tiles]);
    limit(most, caches.l2 / (rule.l2_bytes_per_element * swept));
  }
  for (const Loop input : {kM, kN}) {
    if (const int64_t bytes = forced_bytes(contraction, rule, input); bytes != 0)
      limit(most, forced_room(rule, input) / (bytes * tile[input]));
  }
  if (saturating_product(most == 0 ? k : most, stride) > kMaxDepthReach)
    limit(most, std::max<int64_t>(kMaxDepthReach / stride, 1) * tile[kK]);
  // Where each tile of k is a call of its own, a chain can end only with a block.
  if ((lhs == PackLevel::tile || rhs == PackLevel::tile) && may_cut_chains(contraction, rule))
    limit(most, kLongestChain);
  block[kK] = even_part(regular_k, most,
                        contraction.coded_rhs != nullptr ? contraction.coded_rhs->depth_unit : tile[kK]);
  k_blocks = std::max<int64_t>(ceil_div(regular_k, block[kK]) + (regular_k != k ? 1 : 0), 1);
}

void Blocking::choose_chains(const Contraction& contraction, const MatmulRule& rule) {
  const int64_t k = contraction.extent[kK];
  chain_blocks = k_blocks;
  if (!may_cut_chains(contraction, rule) || k <= kMostProductsOntoOut) return;
  adds_start_last = contraction.start_is_a_total;
  const int64_t longest = longest_chain_steps(rule);
  if (k <= longest * tile[kK] && !adds_start_last) return;
  chain_steps = longest;
  // Short blocks are for the caches' sake, and would make too many chains.
  chain_blocks = block[kK] < kShortestChain ? kLongestChain / block[kK] : 1;
  keeps_chain = std::min(chain_blocks, k_blocks) > 1 || lhs == PackLevel::tile || rhs == PackLevel::tile;
}

void Blocking::choose_home(const Contraction& contraction, const MatmulRule& rule) {
  const PackLevel level = rule.out.pack;
  const bool sums_in_out =
      contraction.out && rule_reads_sums(rule, *contraction.out, contraction.extent[kN], tile[kN]);
  if (contraction.finish != nullptr && k_blocks == 1) {
    home = Home::none;
  } else if (level == PackLevel::whole) {
    home = Home::whole;
  } else if (level != PackLevel::block && contraction.out &&
             (sums_in_out || level == PackLevel::tile || k_blocks == 1)) {
    home = Home::out;
  } else {
    home = Home::piece;
  }
  // Kernels store sums whose columns are adjacent, so any other order inside a tile needs a copy.
  const bool column_major = rule.out.order.column_major_inside && tile[kM] > 1 && tile[kN] > 1;
  copies_sums = level == PackLevel::tile || (home == Home::out ? !sums_in_out : column_major);
  copies_tiles = copies_sums || !reads_start || lhs == PackLevel::tile || rhs == PackLevel::tile;

  // The copying kernel is a twin of the largest one. It reads a whole tile of plain rows straight from the
  // rhs, so nothing else may need the copy before it has run.
  const Operand& source = contraction.rhs;
  fuses_copy = rule.fuses_copy && rhs == PackLevel::block && !copies_tiles && !finds_column_sums &&
               tile[kN] == rule.columns[0] && tile[kM] >= rule.rows[0] && source.rows.tile == 0 &&
               source.columns.tile == 0 && source.columns.inner == 1 &&
               saturating_product(block[kK], magnitude(source.rows.inner)) <= kMaxTileReach;
}

/// What one element of an input takes in copies that the rule did not ask for, and so did not size its blocks
/// for. The lhs is kM, and the rhs kN.
int64_t Blocking::forced_bytes(const Contraction& contraction, const MatmulRule& rule, Loop input) const {
  if (input == kN) return rhs == PackLevel::block && rule.rhs.pack != rhs ? size_of(contraction.rhs.type) : 0;
  if (lhs == rule.lhs.pack && !converts_lhs) return 0;
  return size_of(rule.kernel_lhs) + (gathers_lhs ? size_of(contraction.lhs.type) : 0);
}

/// Leaves in `block` the most rows and columns that one may have, or 0.
void Blocking::limit_blocks(const Contraction& contraction, const MatmulRule& rule, Caches caches) {
  std::copy_n(rule.block, 2, block);
  if (rule.l2_bytes_per_element != 0)
    limit(block[rule.inner_tiles], caches.l2 / (rule.l2_bytes_per_element * block[kK]));
  for (const Loop input : {kM, kN}) {
    // A copied row is whole cache lines, and an odd number of them.
    const int64_t slack = input == kM && copies_lhs_rows ? 2 * kCacheLine : 0;
    int64_t line_bytes = forced_bytes(contraction, rule, input) * block[kK] + slack;
    if (line_bytes == 0 && regular_k != contraction.extent[kK]) line_bytes = tile[kK] * size_of(rule.sum);
    if (line_bytes != 0) limit(block[input], forced_room(rule, input) / line_bytes);
  }
}

/// A tile of several kernels' rows may give some up, so that the threads' shares come out even.
bool Blocking::may_shorten_tile(const Contraction& contraction, const MatmulRule& rule) const {
  const auto is_cut = [](const std::optional<Operand>& operand) {
    return operand && operand->rows.tile != 0;
  };
  return tile[kM] % rule.rows[0] == 0 && !copies_tiles && lhs != PackLevel::whole && home != Home::whole &&
         !is_cut(contraction.lhs) && !is_cut(contraction.start) && !is_cut(contraction.out);
}

/// The narrowest that a piece may be. A wide tile is there to read long stretches, but with many threads it
/// is better to give each one something. That is possible where nothing is laid out in such tiles.
int64_t Blocking::column_unit(const Contraction& contraction, const MatmulRule& rule) const {
  const auto is_cut = [](const std::optional<Operand>& operand) {
    return operand && operand->columns.tile != 0;
  };
  if (rhs != PackLevel::edges || regular_k != contraction.extent[kK] || copies_tiles || home == Home::whole ||
      is_cut(contraction.start) || is_cut(contraction.out))
    return tile[kN];
  if (spans_panels(rule, contraction.rhs)) return rule.panel;
  // Whole cache lines of out, so that two threads seldom write the same one.
  const int64_t line = kCacheLine / size_of(rule.sum);
  // Along k, the order of a sum depends on its kernel's width, so each column must keep its kernel.
  const bool keeps_kernels = line % rule.columns[0] == 0 && tile[kN] % rule.columns[0] == 0;
  const bool any_width = rule.kind == KernelKind::rows || (rule.kind == KernelKind::along_k && keeps_kernels);
  return any_width && !is_cut(contraction.rhs) ? line : tile[kN];
}

void Blocking::choose_pieces(const Contraction& contraction, const MatmulRule& rule, int threads) {
  const auto& [m, n, k] = contraction.extent;
  int64_t shares = 1;  // how many threads the work is worth
  if (threads > 1) {
    shares = saturating_product(saturating_product(contraction.batch * m, n), std::max<int64_t>(k, 1)) /
             rule.thread_grain;
    workers = static_cast<int>(std::clamp<int64_t>(shares, 1, threads));
  }

  // What a worker keeps for each element, row or column of its piece must not grow with the matrices.
  int64_t most[2] = {0, 0};
  if (home == Home::piece || keeps_chain) {
    const int64_t sums = rule.sums_bytes / size_of(rule.sum) / (home == Home::piece && keeps_chain ? 2 : 1);
    most[kN] = block[kN];
    limit(most[kN], sums / tile[kM]);
    most[kN] = even_part(n, most[kN], tile[kN]);
    most[kM] = std::max<int64_t>(sums / most[kN], 1);
    if (rule.out.pack == PackLevel::block) {
      most[kM] = rule.block[kM];
      most[kN] = block[kN];
    }
  } else if (subtracts_lhs_zero || contraction.quantization != nullptr) {
    most[kM] = most[kN] = std::max<int64_t>(rule.sums_bytes / kLineBytesPerIndex, 1);
  }
  piece[kM] = even_part(m, most[kM], tile[kM]);
  piece[kN] = even_part(n, most[kN], tile[kN]);

  if (workers > 1) {
    const int64_t each =
        std::clamp<int64_t>(shares / workers / rule.thread_piece_grains, 1, rule.thread_pieces);
    choose_grid(contraction, rule, ceil_div(workers * each, contraction.batch));
  }
  for (const Loop loop : {kM, kN}) pieces[loop] = ceil_div(contraction.extent[loop], piece[loop]);
  workers = static_cast<int>(std::clamp<int64_t>(contraction.batch * pieces[kM] * pieces[kN], 1, workers));
}

/// Of the grids with enough pieces, takes the one whose busiest worker finishes first.
void Blocking::choose_grid(const Contraction& contraction, const MatmulRule& rule, int64_t wanted) {
  const auto& [m, n, k] = contraction.extent;
  int64_t unit[2] = {may_shorten_tile(contraction, rule) ? rule.rows[0] : tile[kM],
                     column_unit(contraction, rule)};
  may_narrow = unit[kN] < tile[kN];
  // Only to give every worker something is a piece narrower than the widest kernel.
  if (const int64_t widest = round_up(rule.columns[0], unit[kN]); contraction.batch * (n / widest) >= workers)
    unit[kN] = std::min(widest, tile[kN]);
  const int64_t largest[2] = {piece[kM], piece[kN]};
  const int64_t most_down = std::clamp<int64_t>(ceil_div(m, unit[kM]), 1, wanted);
  const int64_t seam = rule.thread_grain / kSeamsPerGrain / std::max<int64_t>(k, 1);  // in columns
  double least_time = 0;
  int64_t tile_width = tile[kN];
  for (int64_t down = 1; down <= most_down;) {
    const int64_t across = ceil_div(wanted, down);
    const int64_t rows = std::min(largest[kM], round_up(ceil_div(m, down), unit[kM]));
    // A piece is whole tiles. They narrow if they may, or a share of just over one would grow to two.
    const int64_t share = std::clamp<int64_t>(ceil_div(n, across), 1, largest[kN]);
    const int64_t tiles = ceil_div(share, tile[kN]);
    const int64_t width = std::min(round_up(ceil_div(share, tiles), unit[kN]), tile[kN]);
    const int64_t columns = tiles * width;
    const int64_t turns = ceil_div(contraction.batch * ceil_div(m, rows) * ceil_div(n, columns), workers);
    const double time = static_cast<double>(turns) *
                        static_cast<double>(std::min(rows, m) + rule.thread_overhead[kM]) *
                        static_cast<double>((columns < n ? columns + seam : n) + rule.thread_overhead[kN]);
    if (down == 1 || time < least_time) {
      least_time = time;
      piece[kM] = rows;
      piece[kN] = columns;
      tile_width = width;
    }
    // The next grid that is narrower. Those between only have more pieces than are wanted.
    if (down == most_down || across == 1) break;
    down = std::min(ceil_div(wanted, across - 1), most_down);
  }
  while (piece[kM] % tile[kM] != 0) tile[kM] -= unit[kM];
  tile[kN] = tile_width;
}

void Blocking::choose_sharing(const Contraction& contraction, const MatmulRule& rule) {
  if (workers == 1 || rule.thread_share == 0 || pieces[kM] < rule.thread_share) return;
  // With the sums and a copy of the lhs, a worker has used up its part of the workspace.
  if (home == Home::piece && lhs != PackLevel::edges) return;
  const auto& [m, n, k] = contraction.extent;
  const int64_t bytes = saturating_product(saturating_product(round_up(k, tile[kK]), round_up(n, tile[kN])),
                                           size_of(contraction.rhs.type));
  // With the tiles of k outermost, a step would be as long as the whole rhs is wide.
  shares_rhs = rhs == PackLevel::block && rule.rhs.order.column_major_tiles &&
               contraction.rhs.batch_stride == 0 && bytes <= saturating_product(workers, rule.sums_bytes);
  if (shares_rhs) fuses_copy = false;
}

void Blocking::place_buffers(const Contraction& contraction, const MatmulRule& rule) {
  const auto& [m, n, k] = contraction.extent;
  if (contraction.batch == 0 || m == 0 || n == 0) return;
  const ElementType rhs_type =
      contraction.coded_rhs != nullptr ? contraction.coded_rhs->room : contraction.rhs.type;
  const auto in_lines = [](int64_t count, ElementType type) {
    return round_up(count, kCacheLine / size_of(type));
  };
  // An odd number of lines, so that the rows of a tile fall in different cache sets.
  lhs_row =
      copies_lhs_rows ? in_lines(block[kK], rule.kernel_lhs) | (kCacheLine / size_of(rule.kernel_lhs)) : 0;
  tile_row = in_lines(tile[kN], rule.sum);

  Arena own;
  const auto take_input = [&](PackLevel level, Loop loop, ElementType type) {
    if (level == PackLevel::tile) return own.take(tile[loop], tile[kK], type);
    if (level == PackLevel::block) return own.take(block[loop], block[kK], type);
    return own.take(level == PackLevel::edges && regular_k != k ? block[loop] : 0, tile[kK], type);
  };
  buffers.rhs = take_input(rhs, kN, rhs_type);
  buffers.lhs =
      copies_lhs_rows ? own.take(block[kM], lhs_row, rule.kernel_lhs) : take_input(lhs, kM, rule.kernel_lhs);
  if (gathers_lhs) buffers.lhs_gathered = own.take(block[kM], block[kK], contraction.lhs.type);
  if (home == Home::piece) buffers.piece_sums = own.take(piece[kM], piece[kN], rule.sum);
  if (keeps_chain) {
    buffers.chain_sums = own.take(piece[kM], piece[kN], rule.sum);
    own.take(1, kChainSlack, ElementType::i8);
  }
  if (copies_sums || !reads_start || contraction.finish != nullptr) {
    buffers.tile_sums = own.take(tile[kM], tile_row, rule.sum);
  }
  if (finds_column_sums) {
    buffers.lhs_ones = own.take(1, tile[kK], rule.kernel_lhs);
    buffers.column_sums = own.take(1, piece[kN], ElementType::i32);
  }
  if (contraction.quantization != nullptr && contraction.quantization->rhs_zero) {
    buffers.rhs_ones = own.take(rule.columns[rule.column_sizes - 1], tile[kK], rhs_type);
    buffers.row_sums = own.take(1, piece[kM], ElementType::i32);
  }
  if (contraction.quantization != nullptr && contraction.quantization->find_lhs_scale) {
    buffers.found_scales = own.take(1, piece[kM], ElementType::f32);
    buffers.found_zeros = own.take(1, piece[kM], ElementType::i32);
  }
  worker_bytes = own.used();

  Arena all;
  all.take(workers, worker_bytes, ElementType::i8);
  const auto take_whole = [&](bool batched, Loop down, Loop across, ElementType type) {
    const int64_t rows = round_up(contraction.extent[down], tile[down]);
    return all.take(saturating_product(batched ? contraction.batch : 1, rows),
                    round_up(contraction.extent[across], tile[across]), type);
  };
  if (lhs == PackLevel::whole)
    whole_lhs = take_whole(contraction.lhs.batch_stride != 0, kM, kK, rule.kernel_lhs);
  if (rhs == PackLevel::whole || shares_rhs)
    whole_rhs = take_whole(contraction.rhs.batch_stride != 0, kK, kN, rhs_type);
  if (shares_rhs) panel_states = all.take(k_blocks, ceil_div(n, tile[kN]), ElementType::i32);
  if (home == Home::whole) whole_sums = take_whole(true, kM, kN, rule.sum);
  workspace_bytes = all.used();
}

}  // namespace tilewright::detail
