#include "matmul/piece_walker.h"

#include "matmul/select.h"

namespace tilewright::detail {
namespace {

using Home = WalkPlan::Home;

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
  TileOffsets(const Operand& operand, const Axis& axis, int64_t first, int64_t tile)
      : offset_(axis.offset(first) * size_of(operand.type)),
        step_(tile * axis.inner * size_of(operand.type)),
        jump_((axis.outer - axis.tile * axis.inner) * size_of(operand.type)),
        period_(axis.tile == 0 ? 0 : axis.tile / tile),
        left_(axis.tile == 0 ? 0 : period_ - first % axis.tile / tile) {}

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
  int64_t jump_;
  int64_t period_;
  int64_t left_;
};

/// A tile's place along m or n, in the input that has that loop and in the sums.
struct TilePlace {
  int64_t first;
  int64_t end;
  int64_t tile;
  TileOffsets input;
  TileOffsets start;
  TileOffsets sums;

  Span span() const { return {first, std::min(tile, end - first)}; }
  bool advance() {
    input.advance();
    start.advance();
    sums.advance();
    return (first += tile) < end;
  }
};

/// What kernel calls on these operands have in common; the addresses are left for each call.
struct CallFrame {
  CallFrame(const MatmulRule& rule, const Operand& lhs, const Operand& rhs, int64_t depth,
            const Operand& start, const Operand& sums) {
    const int64_t tile_k = rule.tile[kK];
    const DepthStrides lhs_depth = depth_strides(lhs.columns, tile_k);
    const DepthStrides rhs_depth = depth_strides(rhs.rows, tile_k);
    const int64_t sum_bytes = size_of(rule.sum);
    const int64_t rhs_bytes = size_of(rhs.type);
    arguments.prefetch_step = static_cast<int32_t>(rhs_depth.step * rhs_bytes);
    arguments.steps = static_cast<int32_t>(tile_k == 1 ? depth : ceil_div(depth, tile_k));
    arguments.lhs_row = static_cast<int32_t>(lhs.rows.inner);
    arguments.lhs_step = static_cast<int32_t>(lhs_depth.step);
    arguments.lhs_inner = static_cast<int32_t>(lhs_depth.inner);
    arguments.rhs_step = static_cast<int32_t>(rhs_depth.step);
    arguments.rhs_inner =
        static_cast<int32_t>(rule.form == KernelForm::along_k ? rhs.columns.inner : rhs_depth.inner);
    arguments.start_row = static_cast<int32_t>(start.rows.inner);
    arguments.sums_row = static_cast<int32_t>(sums.rows.inner);
    steps = {lhs.rows.inner * size_of(lhs.type), rhs.columns.inner * rhs_bytes, start.rows.inner * sum_bytes,
             start.columns.inner * sum_bytes,    sums.rows.inner * sum_bytes,   sum_bytes};
  }

  TileArguments arguments = {};
  TileSteps steps;
};

Operand or_zeros(const Operand* start) {
  return start != nullptr ? *start : Operand{address_of(kZeros), ElementType::i8, false, {}, {}};
}

}  // namespace

PieceWalker::PieceWalker(const Job& job, Address scratch, int64_t batch, Span rows, Span columns)
    : contraction_(job.contraction),
      strategy_(job.strategy),
      rule_(*job.strategy.rule),
      plan_(job.plan),
      scratch_(scratch),
      batch_(batch),
      piece_{rows, columns},
      home_(job.home.of_batch(batch)),
      corrects_(plan_.subtracts_lhs_zero || contraction_.quantization != nullptr) {
  lhs_.source = lhs_.current = job.lhs.of_batch(batch);
  rhs_.source = rhs_.current = job.rhs.of_batch(batch);
  lhs_.copied_by_tile = plan_.lhs == PackLevel::tile;
  rhs_.copied_by_tile = plan_.rhs == PackLevel::tile;
  if (contraction_.start) start_ = contraction_.start->of_batch(batch);
  if (plan_.home == Home::piece) {
    home_ = packed_operand(scratch + plan_.buffers.piece_sums, rule_.sum, rows, columns, plan_.tile[kM],
                           plan_.tile[kN], rule_.out.order);
  }
}

Span PieceWalker::block_span(Loop loop, int64_t index) const {
  const int64_t offset = index * plan_.block[loop];
  if (loop != kK)
    return {piece_[loop].first + offset, std::min(plan_.block[loop], piece_[loop].size - offset)};
  if (offset < plan_.regular_k) return {offset, std::min(plan_.block[kK], plan_.regular_k - offset)};
  return {plan_.regular_k, contraction_.extent[kK] - plan_.regular_k};
}

void PieceWalker::run() {
  if (corrects_) prepare_zero_points();
  const int64_t counts[3] = {ceil_div(piece_[kM].size, plan_.block[kM]),
                             ceil_div(piece_[kN].size, plan_.block[kN]), plan_.k_blocks};
  int64_t index[3] = {};
  Block next = {{block_span(kM, 0), block_span(kN, 0), block_span(kK, 0)}};
  for (bool more = true; more;) {
    const Block block = next;
    more = false;
    for (int level = 2; level >= 0 && !more; --level) {
      const Loop loop = rule_.block_order[level];
      more = ++index[loop] < counts[loop];
      if (!more) index[loop] = 0;
      next.of[loop] = block_span(loop, index[loop]);
    }
    const bool rhs_changes = more && (next.of[kN] != block.of[kN] || next.of[kK] != block.of[kK]);
    lookahead_ = rhs_changes && rule_.prefetch_lines > 0 && rule_.prefetch_ahead == 0
                     ? Lookahead(rhs_.source, next.of[kK], next.of[kN], rule_.prefetch_lines)
                     : Lookahead();
    run_block(block);
  }
  if (plan_.home == Home::piece && contraction_.finish == nullptr) {
    copy_block(strategy_.movers, home_, contraction_.out->of_batch(batch_), piece_[kM], piece_[kN]);
  }
}

// A block is copied only when the buffer holds another. That is what hoists the copy out of the loops that do
// not index the operand, whatever their order.
void PieceWalker::prepare_lhs(Span rows, Span depth) {
  const bool ragged = depth.end() > plan_.regular_k && plan_.lhs == PackLevel::edges && !lhs_.source.padded;
  if (plan_.lhs != PackLevel::block && !ragged) {
    lhs_.current = lhs_.source;
    lhs_.held_depth.size = -1;
    return;
  }
  if (lhs_.held_others == rows && lhs_.held_depth == depth) return;
  lhs_.held_others = rows;
  lhs_.held_depth = depth;
  if (plan_.converts_lhs) return convert_lhs(rows, depth);
  lhs_.current = packed_operand(scratch_ + plan_.buffers.lhs, rule_.kernel_lhs, rows, depth, plan_.tile[kM],
                                plan_.tile[kK], rule_.lhs.order);
  pack_block(strategy_.movers, lhs_.source, lhs_.current, rows, depth, 1, plan_.tile[kK]);
}

int64_t PieceWalker::prepare_rhs(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  const bool ragged = depth.end() > plan_.regular_k && plan_.rhs == PackLevel::edges && !rhs_.source.padded;
  if (plan_.rhs != PackLevel::block && !ragged) {
    rhs_.current = rhs_.source;
    rhs_.held_depth.size = -1;
    return 0;
  }
  if (rhs_.held_others == columns && rhs_.held_depth == depth) return 0;
  rhs_.held_others = columns;
  rhs_.held_depth = depth;
  rhs_.current = packed_operand(scratch_ + plan_.buffers.rhs, rhs_.source.type, depth, columns,
                                plan_.tile[kK], plan_.tile[kN], rule_.rhs.order);
  // The copying kernel must be the one that cover would begin with.
  const int64_t height = std::min(rows.size, plan_.tile[kM]);
  const bool fuses = plan_.fuses_copy && (height == rule_.rows[0] || height >= 2 * rule_.rows[0]);
  const int64_t left = fuses ? columns.size - columns.size % plan_.tile[kN] : 0;
  // Some kernels multiply whole vectors, where stale floats could raise an exception that the data does not.
  const bool unmasked = rule_.form == KernelForm::interleaved || rule_.form == KernelForm::dot;
  pack_block(strategy_.movers, rhs_.source, rhs_.current, depth, {columns.first + left, columns.size - left},
             plan_.tile[kK],
             unmasked && rule_.sum != ElementType::i32 ? rule_.columns[rule_.column_sizes - 1] : 1);
  return left;
}

void PieceWalker::run_block(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  const int64_t uncopied = prepare_rhs(block);
  prepare_lhs(rows, depth);
  if (corrects_) add_line_sums(block);
  const Operand* start = depth.first != 0 ? &home_ : contraction_.start ? &start_ : nullptr;
  if (!plan_.stages_tiles) return run_tiles(block, start, uncopied);
  const Loop inner = rule_.inner_tiles;
  const Loop outer = inner == kN ? kM : kN;
  for_each_part(block.of[outer], plan_.tile[outer], [&](Span across) {
    for_each_part(block.of[inner], plan_.tile[inner], [&](Span along) {
      run_staged_tile(inner == kN ? across : along, inner == kN ? along : across, block.of[kK], start);
    });
  });
}

/// The usual case, in which the kernels reach every operand, so a tile costs a few additions.
void PieceWalker::run_tiles(const Block& block, const Operand* given_start, int64_t uncopied) {
  const auto& [rows, columns, depth] = block.of;
  const bool last = depth.end() == contraction_.extent[kK];
  const bool finishes = last && contraction_.finish != nullptr;
  const Operand& lhs = lhs_.current;
  const Operand& rhs = rhs_.current;
  const Operand start = or_zeros(given_start);
  const Address buffer = scratch_ + plan_.buffers.tile_sums;
  const Operand sums = finishes ? Operand{buffer, rule_.sum, false, {plan_.tile_row}, {1}} : home_;
  const Operand moving = finishes ? or_zeros(nullptr) : home_;
  const auto place = [&](Loop loop, const Operand& input, Axis Operand::* axis) {
    const int64_t first = block.of[loop].first;
    const int64_t tile = plan_.tile[loop];
    return TilePlace{first,
                     block.of[loop].end(),
                     tile,
                     {input, input.*axis, first, tile},
                     {start, start.*axis, first, tile},
                     {moving, moving.*axis, first, tile}};
  };
  const TilePlace first_row = place(kM, lhs, &Operand::rows);
  const TilePlace first_column = place(kN, rhs, &Operand::columns);
  const Address lhs_at_depth = lhs.at(0, depth.first);
  const Address rhs_at_depth = rhs.at(depth.first, 0);
  const int64_t copies_end = columns.first + uncopied;
  const int64_t top = rows.first;
  CallFrame frame(rule_, lhs, rhs, depth.size, start, sums);
  TileArguments& arguments = frame.arguments;

  const bool across = rule_.inner_tiles == kN;
  TilePlace row = first_row;
  TilePlace column = first_column;
  TilePlace& inner = across ? column : row;
  for (bool more = true; more;) {
    const Span tile_rows = row.span();
    const Span tile_columns = column.span();
    arguments.lhs = lhs_at_depth + row.input.get();
    arguments.rhs = rhs_at_depth + column.input.get();
    arguments.start = start.data + row.start.get() + column.start.get();
    arguments.sums = sums.data + row.sums.get() + column.sums.get();
    if (!inner.advance()) {
      inner = across ? first_column : first_row;
      more = (across ? row : column).advance();
    }
    if (rule_.prefetch_sums && !finishes)
      prefetch_sums(sums.data + row.sums.get() + column.sums.get(), tile_rows.size, tile_columns.size);

    int64_t height = tile_rows.size;
    if (tile_rows.first == top && tile_columns.first < copies_end) {
      aim_prefetch(arguments);
      TileArguments copying = arguments;
      copying.copy = arguments.rhs;
      copying.copy_step = arguments.rhs_step;
      copying.rhs = rhs_.source.at(block.of[kK].first, tile_columns.first);
      copying.rhs_step = static_cast<int32_t>(rhs_.source.rows.inner);
      helper(kCopyRhs)(&copying);
      const int64_t done = rule_.rows[0];
      height -= done;
      arguments.lhs += done * frame.steps.lhs_row;
      arguments.start += done * frame.steps.start_row;
      arguments.sums += done * frame.steps.sums_row;
    }
    if (height > 0) {
      cover(rule_, strategy_.kernels, arguments, frame.steps, height, tile_columns.size,
            [&](TileArguments& call) { aim_prefetch(call); });
    }
    if (finishes || (last && corrects_))
      finish_tile(
          finishes ? row_major_operand(buffer, rule_.sum, tile_rows, tile_columns, plan_.tile_row) : home_,
          tile_rows, tile_columns);
  }
}

void PieceWalker::run_staged_tile(Span rows, Span columns, Span depth, const Operand* start) {
  const bool last = depth.end() == contraction_.extent[kK];
  const bool finishes = last && contraction_.finish != nullptr;
  const Address buffer = scratch_ + plan_.buffers.tile_sums;
  const Operand staged = row_major_operand(buffer, rule_.sum, rows, columns, plan_.tile_row);
  if (start != nullptr && (plan_.stages_sums || (depth.first == 0 && !plan_.reads_start))) {
    copy_block(strategy_.movers, *start, staged, rows, columns);
    start = &staged;
  }
  const Operand& sums = plan_.stages_sums || finishes ? staged : home_;
  multiply(lhs_, rhs_, rows, columns, depth, start, sums);
  if (last) finish_tile(sums, rows, columns);
  if (plan_.stages_sums && !finishes) copy_block(strategy_.movers, staged, home_, rows, columns);
}

/// With a `finish`, the sums are in the tile buffer.
void PieceWalker::finish_tile(const Operand& sums, Span rows, Span columns) const {
  if (corrects_) subtract_zero_points(sums, rows, columns);
  if (contraction_.finish == nullptr) return;
  contraction_.finish(contraction_.closure, {batch_, rows, columns, scratch_ + plan_.buffers.tile_sums,
                                             plan_.tile_row, lhs_scale_.from(rows.first)});
}

void PieceWalker::multiply(const Input& lhs, const Input& rhs, Span rows, Span columns, Span depth,
                           const Operand* start, const Operand& sums) {
  if ((!lhs.copied_by_tile && !rhs.copied_by_tile) || depth.size == 0) [[likely]] {
    return call_kernels(lhs.current, rhs.current, rows, columns, depth, start, sums);
  }
  const auto& [tile_m, tile_n, tile_k] = plan_.tile;
  for_each_part(depth, tile_k, [&](Span step) {
    Operand lhs_tile = lhs.current;
    Operand rhs_tile = rhs.current;
    if (lhs.copied_by_tile) {
      lhs_tile = packed_operand(scratch_ + plan_.buffers.lhs, lhs_tile.type, rows, step, tile_m, tile_k,
                                rule_.lhs.order);
      pack_block(strategy_.movers, lhs.source, lhs_tile, rows, step, tile_m, tile_k);
    }
    if (rhs.copied_by_tile) {
      rhs_tile = packed_operand(scratch_ + plan_.buffers.rhs, rhs_tile.type, step, columns, tile_k, tile_n,
                                rule_.rhs.order);
      pack_block(strategy_.movers, rhs.source, rhs_tile, step, columns, tile_k, tile_n);
    }
    call_kernels(lhs_tile, rhs_tile, rows, columns, step, start, sums);
    start = &sums;
  });
}

void PieceWalker::call_kernels(const Operand& lhs, const Operand& rhs, Span rows, Span columns, Span depth,
                               const Operand* start, const Operand& sums) {
  CallFrame frame(rule_, lhs, rhs, depth.size, or_zeros(start), sums);
  frame.arguments.lhs = lhs.at(rows.first, depth.first);
  frame.arguments.rhs = rhs.at(depth.first, columns.first);
  frame.arguments.start = or_zeros(start).at(rows.first, columns.first);
  frame.arguments.sums = sums.at(rows.first, columns.first);
  cover(rule_, strategy_.kernels, frame.arguments, frame.steps, rows.size, columns.size,
        [&](TileArguments& call) { aim_prefetch(call); });
}

inline void PieceWalker::aim_prefetch(TileArguments& arguments) {
  if (rule_.prefetch_lhs) {
    // The next kernel's rows, as the one stretch that they are if the block holds all of k.
    const int64_t column_bytes = rule_.rows[0] * size_of(rule_.kernel_lhs);
    arguments.prefetch = arguments.lhs + column_bytes * arguments.lhs_row;
    arguments.prefetch_step = static_cast<int32_t>(column_bytes * rule_.tile[kK]);
  } else if (rule_.prefetch_ahead == 0) {
    lookahead_.aim(arguments);
  } else {
    arguments.prefetch = arguments.rhs + int64_t{rule_.prefetch_ahead} * arguments.prefetch_step;
  }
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
