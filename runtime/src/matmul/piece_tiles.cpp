// The part of a piece's walk that goes through the tiles of one block.
//
// There are two loops, which both end in cover(). run_one_tile handles any operand: it finds each tile's
// addresses anew, with divisions, and copies what the rule or the strides ask for. run_tiles is for the usual
// case, in which nothing is copied for a tile. It steps from one tile to the next with a few additions, which
// matters when k is short, and only it can let a kernel pack the rhs as it multiplies.
#include "contract/select.h"
#include "matmul/long_calls.h"
#include "matmul/piece_walker.h"

namespace tilewright::detail {
namespace {

/// Calls visit(part) for each part of `span` that has at most `size` indices.
template <class Visit>
void for_each_part(Span span, int64_t size, const Visit& visit) {
  for (int64_t first = span.first; first < span.end(); first += size) {
    visit(Span{first, std::min(size, span.end() - first)});
  }
}

/// The byte offsets of successive tiles along an axis, found without a division.
class TileOffsets {
 public:
  [[gnu::noinline]] TileOffsets(const Operand& operand, const Axis& axis, int64_t first, int64_t tile)
      : offset_(axis.offset(first) * size_of(operand.type)),
        step_(tile * axis.inner * size_of(operand.type)) {
    if (axis.tile == 0) return;
    if (tile >= axis.tile) {
      step_ = tile / axis.tile * axis.outer * size_of(operand.type);
      return;
    }
    jump_ = (axis.outer - axis.tile * axis.inner) * size_of(operand.type);
    period_ = axis.tile / tile;
    left_ = period_ - first % axis.tile / tile;
  }

  Address get() const { return offset_; }
  void advance() {
    offset_ += step_;
    if (--left_ != 0) return;
    offset_ += jump_;
    left_ = period_;
  }

 private:
  Address offset_;
  int64_t step_;
  // Where several tiles lie in one of the operand's own.
  int64_t jump_ = 0;
  int64_t period_ = 0;
  int64_t left_ = 0;
};

/// A tile's place along m or n, in the input that has that loop and in the sums.
struct TilePlace {
  int64_t first;
  int64_t end;
  int64_t tile;
  TileOffsets input;
  TileOffsets start;
  TileOffsets addend;
  TileOffsets sums;

  Span span() const { return {first, std::min(tile, end - first)}; }
  bool advance() {
    input.advance();
    start.advance();
    addend.advance();
    sums.advance();
    return (first += tile) < end;
  }
};

/// What kernel calls on these operands have in common; the addresses are left for each call.
struct CallFrame {
  // NOLINTNEXTLINE(*-member-init): clearing the arguments would cost more than the rest
  CallFrame(const MatmulRule& rule, const Operand& lhs, const Operand& rhs, int64_t depth,
            const Operand& start, const Operand& addend, const Operand& sums, bool is_fresh) {
    const int64_t tile_k = rule.tile[kK];
    const DepthStrides lhs_depth = depth_strides(lhs.columns, tile_k);
    const DepthStrides rhs_depth = depth_strides(rhs.rows, tile_k);
    const int64_t sum_bytes = size_of(rule.sum);
    const int64_t rhs_bytes = size_of(rhs.type);
    arguments.prefetch_step = static_cast<int32_t>(rhs_depth.step * rhs_bytes);
    arguments.prefetch_advance = arguments.burst_prefetch_step = 0;
    arguments.is_fresh = is_fresh ? 1 : 0;
    arguments.steps = static_cast<int32_t>(rule.masks_depth ? depth / tile_k : ceil_div(depth, tile_k));
    arguments.last_depth = static_cast<int32_t>(depth - arguments.steps * tile_k);
    arguments.lhs_row = static_cast<int32_t>(lhs.rows.inner);
    arguments.lhs_step = static_cast<int32_t>(lhs_depth.step);
    arguments.lhs_inner = static_cast<int32_t>(lhs_depth.inner);
    arguments.rhs_step = static_cast<int32_t>(rhs_depth.step);
    arguments.rhs_inner =
        static_cast<int32_t>(rule.kind == KernelKind::along_k ? rhs.columns.inner : rhs_depth.inner);
    arguments.start_row = static_cast<int32_t>(start.rows.inner);
    arguments.sums_row = static_cast<int32_t>(sums.rows.inner);
    arguments.addend_row = static_cast<int32_t>(addend.rows.inner);
    const auto in_bytes = [](int64_t stride, int64_t bytes) { return static_cast<Address>(stride * bytes); };
    steps = {.lhs_row = in_bytes(lhs.rows.inner, size_of(lhs.type)),
             .rhs_column = in_bytes(rhs.columns.inner, rhs_bytes),
             .start_row = in_bytes(start.rows.inner, sum_bytes),
             .start_column = in_bytes(start.columns.inner, sum_bytes),
             .sums_row = in_bytes(sums.rows.inner, sum_bytes),
             .sums_column = in_bytes(1, sum_bytes),
             .addend_row = in_bytes(addend.rows.inner, sum_bytes),
             .addend_column = in_bytes(addend.columns.inner, sum_bytes)};
    arguments.rhs_panel = static_cast<int32_t>(rule.panel * rhs.columns.inner);
    if (!spans_panels(rule, rhs)) return;
    arguments.rhs_panel = static_cast<int32_t>(rhs.columns.outer);
    steps.whole_panels = -Address{rule.panel};
    steps.rhs_gap = in_bytes(rhs.columns.outer / rule.panel - rhs.columns.inner, rhs_bytes);
  }

  TileArguments arguments;
  TileSteps steps;
};

Operand or_zeros(const Operand* start) {
  return start != nullptr ? *start : Operand{address_of(zero_sums), ElementType::i8, false, {}, {}};
}

/// Every element of an absent addend has the address 0.
Operand or_nothing(const Operand* addend) { return addend != nullptr ? *addend : Operand{}; }

}  // namespace

void PieceWalker::run_block(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  const int64_t uncopied = prepare_rhs(block);
  prepare_lhs(rows, depth);
  if (corrects_) add_line_sums(block);
  if (rule_.burst > 1 && !lookahead_.is_done()) {
    const int64_t calls = rows.size / rule_.rows[0] * (columns.size / rule_.columns[0]);
    lookahead_.pace(calls - uncopied / rule_.columns[0], depth.size, rule_.burst);
  }
  const Summing summing = summing_of(block);
  // A block of one tile has no use for the steps between tiles, which take longer to set up.
  if (uncopied == 0 && rows.size <= blocking_.tile[kM] && columns.size <= blocking_.tile[kN])
    return run_one_tile(rows, columns, depth, summing);
  if (!blocking_.copies_tiles) return run_tiles(block, summing, uncopied);
  const Loop inner = rule_.inner_tiles;
  const Loop outer = inner == kN ? kM : kN;
  for_each_part(block.of[outer], blocking_.tile[outer], [&](Span across) {
    for_each_part(block.of[inner], blocking_.tile[inner], [&](Span along) {
      run_one_tile(inner == kN ? across : along, inner == kN ? along : across, block.of[kK], summing);
    });
  });
}

void PieceWalker::run_tiles(const Block& block, const Summing& summing, int64_t uncopied) {
  const auto& [rows, columns, depth] = block.of;
  const bool last = depth.end() == contraction_.extent[kK];
  const bool finishes = last && contraction_.finish != nullptr;
  const Operand& lhs = lhs_.current;
  const Operand& rhs = rhs_.current;
  const Operand start = or_zeros(summing.start);
  const Operand addend = or_nothing(summing.addend);
  const Address buffer = scratch_ + blocking_.buffers.tile_sums;
  const Operand sums =
      finishes ? Operand{buffer, rule_.sum, false, {blocking_.tile_row}, {1}} : *summing.sums;
  const Operand moving = finishes ? or_zeros(nullptr) : sums;
  const auto place = [&](Loop loop, const Operand& input, Axis Operand::* axis) {
    const int64_t first = block.of[loop].first;
    const int64_t tile = blocking_.tile[loop];
    return TilePlace{first,
                     block.of[loop].end(),
                     tile,
                     {input, input.*axis, first, tile},
                     {start, start.*axis, first, tile},
                     {addend, addend.*axis, first, tile},
                     {moving, moving.*axis, first, tile}};
  };
  const TilePlace first_row = place(kM, lhs, &Operand::rows);
  const TilePlace first_column = place(kN, rhs, &Operand::columns);
  const Address lhs_at_depth = lhs.at(0, depth.first);
  const Address rhs_at_depth = rhs.at(depth.first, 0);
  const int64_t copies_end = columns.first + uncopied;
  const int64_t top = rows.first;
  CallFrame frame(rule_, lhs, rhs, depth.size, start, addend, sums, summing.is_fresh());
  TileArguments& arguments = frame.arguments;

  const bool across = rule_.inner_tiles == kN;
  TilePlace row = first_row;
  TilePlace column = first_column;
  TilePlace& inner = across ? column : row;
  for (bool more = true; more;) {
    const Span tile_rows = row.span();
    const Span tile_columns = column.span();
    TileAddresses corner = {lhs_at_depth + row.input.get(), rhs_at_depth + column.input.get(),
                            start.data + row.start.get() + column.start.get(),
                            sums.data + row.sums.get() + column.sums.get(),
                            addend.data + row.addend.get() + column.addend.get()};
    if (!inner.advance()) {
      inner = across ? first_column : first_row;
      more = (across ? row : column).advance();
    }
    if (rule_.prefetch_sums && !finishes && summing.sums == &home_)
      prefetch_sums(sums.data + row.sums.get() + column.sums.get(), tile_rows.size, tile_columns.size);

    int64_t height = tile_rows.size;
    if (tile_rows.first == top && tile_columns.first < copies_end) {
      TileArguments copying = arguments;
      copying.at = corner;
      copying.at.rhs = rhs_.source.at(block.of[kK].first, tile_columns.first);
      copying.rhs_step = static_cast<int32_t>(rhs_.source.rows.inner);
      copying.copy = corner.rhs;
      copying.copy_step = arguments.rhs_step;
      copying.repeats = 1;
      // What lies ahead of this kernel is the source, and not the copy.
      copying.prefetch_step = static_cast<int32_t>(rhs_.source.rows.inner * size_of(rhs.type));
      call_kernel(helper(kCopyRhs), copying);
      height -= rule_.rows[0];
      corner += frame.steps.down(rule_.rows[0]);
    }
    if (height > 0) {
      cover_tile(arguments, corner, frame.steps, height, tile_columns.size);
    }
    if (finishes || (last && corrects_))
      finish_tile(finishes ? row_major_operand(buffer, rule_.sum, tile_rows, tile_columns, blocking_.tile_row)
                           : home_,
                  tile_rows, tile_columns);
  }
}

void PieceWalker::run_one_tile(Span rows, Span columns, Span depth, Summing summing) {
  const bool last = depth.end() == contraction_.extent[kK];
  const bool finishes = last && contraction_.finish != nullptr;
  const Address buffer = scratch_ + blocking_.buffers.tile_sums;
  const Operand copied = row_major_operand(buffer, rule_.sum, rows, columns, blocking_.tile_row);
  // At most one of the two is the home or the start. The kernels can always read the chain's buffer.
  for (const Operand** input : {&summing.start, &summing.addend}) {
    if (*input == nullptr || *input == &chain_) continue;
    if (!blocking_.copies_sums && (*input != &start_ || blocking_.reads_start)) continue;
    copy_block(strategy_.movers, **input, copied, rows, columns);
    *input = &copied;
  }
  const bool copies_back = blocking_.copies_sums && summing.sums == &home_ && !finishes;
  if (copies_back || finishes) summing.sums = &copied;
  multiply(lhs_, rhs_, rows, columns, depth, summing);
  if (last) finish_tile(*summing.sums, rows, columns);
  if (copies_back) copy_block(strategy_.movers, copied, home_, rows, columns);
}

/// With a `finish`, the sums are in the tile buffer.
void PieceWalker::finish_tile(const Operand& sums, Span rows, Span columns) const {
  if (corrects_) subtract_zero_points(sums, rows, columns);
  if (contraction_.finish == nullptr) return;
  contraction_.finish(contraction_.closure, {batch_, rows, columns, scratch_ + blocking_.buffers.tile_sums,
                                             blocking_.tile_row, lhs_scale_.from(rows.first)});
}

void PieceWalker::multiply(const Input& lhs, const Input& rhs, Span rows, Span columns, Span depth,
                           Summing summing) {
  if ((!lhs.copied_by_tile && !rhs.copied_by_tile) || depth.size == 0) [[likely]] {
    return call_kernels(lhs.current, rhs.current, rows, columns, depth, summing);
  }
  const auto& [tile_m, tile_n, tile_k] = blocking_.tile;
  const Operand* between_calls = blocking_.keeps_chain ? &chain_ : summing.sums;
  for_each_part(depth, tile_k, [&](Span step) {
    Operand lhs_tile = lhs.current;
    Operand rhs_tile = rhs.current;
    if (lhs.copied_by_tile) {
      lhs_tile = packed_operand(scratch_ + blocking_.buffers.lhs, lhs_tile.type, rows, step, tile_m, tile_k,
                                rule_.lhs.order);
      pack_block(strategy_.movers, lhs.source, lhs_tile, rows, step, tile_m, tile_k);
    }
    if (rhs.copied_by_tile) {
      rhs_tile = packed_operand(scratch_ + blocking_.buffers.rhs, rhs_tile.type, step, columns, tile_k,
                                tile_n, rule_.rhs.order);
      pack_block(strategy_.movers, rhs.source, rhs_tile, step, columns, tile_k, tile_n);
    }
    call_kernels(lhs_tile, rhs_tile, rows, columns, step,
                 step.end() == depth.end() ? summing : Summing{summing.start, nullptr, between_calls});
    summing.start = between_calls;
  });
}

void PieceWalker::call_kernels(const Operand& lhs, const Operand& rhs, Span rows, Span columns, Span depth,
                               const Summing& summing) {
  const Operand start = or_zeros(summing.start);
  const Operand addend = or_nothing(summing.addend);
  CallFrame frame(rule_, lhs, rhs, depth.size, start, addend, *summing.sums, summing.is_fresh());
  const TileAddresses corner = {lhs.at(rows.first, depth.first), rhs.at(depth.first, columns.first),
                                start.at(rows.first, columns.first),
                                summing.sums->at(rows.first, columns.first),
                                addend.at(rows.first, columns.first)};
  cover_tile(frame.arguments, corner, frame.steps, rows.size, columns.size);
}

[[gnu::noinline]] void PieceWalker::cover_tile(TileArguments& arguments, const TileAddresses& corner,
                                               const TileSteps& steps, int64_t rows, int64_t columns) {
  cover(rule_, strategy_.kernels, arguments, corner, steps, rows, columns,
        [&](Kernel kernel, TileArguments& call) { call_kernel(kernel, call); });
}

/// Says what the kernel is to prefetch, and calls it.
void PieceWalker::call_kernel(Kernel kernel, TileArguments& arguments) {
  if (rule_.prefetch_lines == 0) return call_aimed(kernel, arguments);
  if (rule_.prefetch_lhs) {
    // The next kernel's rows, as the one stretch that they are if the block holds all of k.
    const int64_t rows = kernel == helper(kOneColumn) ? rule_.column_rows : rule_.rows[0];
    const int64_t column_bytes = rows * size_of(rule_.kernel_lhs);
    arguments.prefetch = arguments.at.lhs + column_bytes * arguments.lhs_row;
    arguments.prefetch_step = static_cast<int32_t>(column_bytes * rule_.tile[kK]);
    arguments.prefetch_advance = arguments.advance.lhs;
  } else if (rule_.prefetch_ahead != 0) {
    arguments.prefetch = arguments.at.rhs + int64_t{rule_.prefetch_ahead} * arguments.prefetch_step;
    arguments.prefetch_advance = arguments.advance.rhs;
  } else {
    // Each tile has a strip of its own to fetch, for as long as there are any.
    for (int32_t left = arguments.repeats;; arguments.at += arguments.advance) {
      arguments.repeats = lookahead_.is_done() ? left : 1;
      lookahead_.aim(arguments, kernel == strategy_.kernels[rule_.first_kernel]);
      left -= arguments.repeats;
      if (left == 0) break;
      call_aimed(kernel, arguments);
    }
  }
  call_aimed(kernel, arguments);
}

inline void PieceWalker::call_aimed(Kernel kernel, const TileArguments& arguments) const {
  if (arguments.steps <= blocking_.chain_steps) [[likely]] {
    kernel(&arguments);
    return;
  }
  call_in_chains(kernel, arguments, blocking_.chain_steps, rule_.burst, size_of(rule_.kernel_lhs),
                 size_of(rhs_.source.type));
}

/// Fetches the next tile of the home while this one is computed. Past the last tile, that is harmless.
void PieceWalker::prefetch_sums(Address first, int64_t rows, int64_t columns) const {
  const int64_t bytes = size_of(rule_.sum);
  for (int64_t i = 0; i < rows; ++i, first += home_.rows.inner * bytes) {
    for (int64_t line = 0; line < columns * bytes; line += kCacheLine)
      __builtin_prefetch(pointer_to(first + line), 1, 2);
  }
}

}  // namespace tilewright::detail
