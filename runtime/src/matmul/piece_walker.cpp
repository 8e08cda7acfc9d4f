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
    lhs_ = {lhs_.source, lhs_.source, lhs_.copied_by_tile};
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

void PieceWalker::prepare_rhs(Span depth, Span columns) {
  const bool ragged = depth.end() > plan_.regular_k && plan_.rhs == PackLevel::edges && !rhs_.source.padded;
  if (plan_.rhs != PackLevel::block && !ragged) {
    rhs_ = {rhs_.source, rhs_.source, rhs_.copied_by_tile};
    return;
  }
  if (rhs_.held_others == columns && rhs_.held_depth == depth) return;
  rhs_.held_others = columns;
  rhs_.held_depth = depth;
  rhs_.current = packed_operand(scratch_ + plan_.buffers.rhs, rhs_.source.type, depth, columns,
                                plan_.tile[kK], plan_.tile[kN], rule_.rhs.order);
  pack_block(strategy_.movers, rhs_.source, rhs_.current, depth, columns, plan_.tile[kK], 1);
}

void PieceWalker::run_block(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  prepare_rhs(depth, columns);
  prepare_lhs(rows, depth);
  if (corrects_) add_line_sums(block);
  if (rule_.inner_tiles == kN) {
    for_each_part(rows, plan_.tile[kM], [&](Span tile_rows) {
      for_each_part(columns, plan_.tile[kN],
                    [&](Span tile_columns) { run_tile(tile_rows, tile_columns, depth); });
    });
  } else {
    for_each_part(columns, plan_.tile[kN], [&](Span tile_columns) {
      for_each_part(rows, plan_.tile[kM], [&](Span tile_rows) { run_tile(tile_rows, tile_columns, depth); });
    });
  }
}

void PieceWalker::run_tile(Span rows, Span columns, Span depth) {
  const bool first = depth.first == 0;
  const bool last = depth.end() == contraction_.extent[kK];
  const bool finishes = last && contraction_.finish != nullptr;
  const Operand* start = !first ? &home_ : contraction_.start ? &start_ : nullptr;
  const bool stages_start = start != nullptr && (plan_.stages_sums || (first && !plan_.reads_start));
  const bool stages_sums = plan_.stages_sums || finishes;
  if (!stages_start && !stages_sums) {
    multiply(lhs_, rhs_, rows, columns, depth, start, home_);
    if (last && corrects_) subtract_zero_points(home_, rows, columns);
    return;
  }

  const Address buffer = scratch_ + plan_.buffers.tile_sums;
  const Operand staged = row_major_operand(buffer, rule_.sum, rows, columns, plan_.tile_row);
  if (stages_start) {
    copy_block(strategy_.movers, *start, staged, rows, columns);
    start = &staged;
  }
  const Operand& sums = stages_sums ? staged : home_;
  multiply(lhs_, rhs_, rows, columns, depth, start, sums);
  if (last && corrects_) subtract_zero_points(sums, rows, columns);
  if (finishes) {
    contraction_.finish(contraction_.closure,
                        {batch_, rows, columns, buffer, plan_.tile_row, lhs_scale_.from(rows.first)});
  } else if (stages_sums) {
    copy_block(strategy_.movers, staged, home_, rows, columns);
  }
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
  const int64_t tile_k = plan_.tile[kK];
  const DepthStrides lhs_depth = depth_strides(lhs.columns, tile_k);
  const DepthStrides rhs_depth = depth_strides(rhs.rows, tile_k);
  const int64_t sum_bytes = size_of(rule_.sum);
  const int64_t rhs_bytes = size_of(rhs.type);
  const int64_t start_row = start != nullptr ? start->rows.inner : 0;
  TileArguments arguments = {
      .lhs = lhs.at(rows.first, depth.first),
      .rhs = rhs.at(depth.first, columns.first),
      .start = start != nullptr ? start->at(rows.first, columns.first) : address_of(kZeros),
      .sums = sums.at(rows.first, columns.first),
      .prefetch = 0,
      .prefetch_step = static_cast<int32_t>(rhs_depth.step * rhs_bytes),
      .steps = static_cast<int32_t>(tile_k == 1 ? depth.size : ceil_div(depth.size, tile_k)),
      .columns = 0,
      .lhs_row = static_cast<int32_t>(lhs.rows.inner),
      .lhs_step = static_cast<int32_t>(lhs_depth.step),
      .lhs_inner = static_cast<int32_t>(lhs_depth.inner),
      .rhs_step = static_cast<int32_t>(rhs_depth.step),
      .rhs_inner =
          static_cast<int32_t>(rule_.form == KernelForm::along_k ? rhs.columns.inner : rhs_depth.inner),
      .start_row = static_cast<int32_t>(start_row),
      .sums_row = static_cast<int32_t>(sums.rows.inner)};
  const TileSteps steps = {
      lhs.rows.inner * size_of(lhs.type), rhs.columns.inner * rhs_bytes, start_row * sum_bytes,
      start != nullptr ? sum_bytes : 0,   sums.rows.inner * sum_bytes,   sum_bytes};
  if (rule_.prefetch_sums) prefetch_sums(rows, columns);
  cover(rule_, strategy_.kernels, arguments, steps, rows.size, columns.size, [&](TileArguments& call) {
    if (rule_.prefetch_ahead == 0) return lookahead_.aim(call);
    call.prefetch = call.rhs + int64_t{rule_.prefetch_ahead} * call.prefetch_step;
  });
}

/// Fetches the next tile of the home while this one is computed. Past the last tile, that is harmless.
void PieceWalker::prefetch_sums(Span rows, Span columns) const {
  if (plan_.home == Home::none) return;
  const int64_t bytes = size_of(rule_.sum);
  Address row =
      rule_.inner_tiles == kN ? home_.at(rows.first, columns.end()) : home_.at(rows.end(), columns.first);
  for (int64_t i = 0; i < rows.size; ++i, row += home_.rows.inner * bytes) {
    for (int64_t line = 0; line < columns.size * bytes; line += kCacheLine) {
      __builtin_prefetch(pointer_to(row + line), 1, 2);
    }
  }
}

}  // namespace tilewright::detail
