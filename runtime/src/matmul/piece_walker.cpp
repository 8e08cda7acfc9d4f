#include "matmul/piece_walker.h"

namespace tilewright::detail {

PieceWalker::PieceWalker(const Job& job, Address scratch, int64_t batch, Span rows, Span columns)
    : contraction_(job.contraction),
      strategy_(job.strategy),
      rule_(*job.strategy.rule),
      blocking_(job.blocking),
      shared_rhs_(job.shared_rhs),
      scratch_(scratch),
      batch_(batch),
      piece_{rows, columns},
      home_(job.home.of_batch(batch)),
      corrects_(blocking_.subtracts_lhs_zero || contraction_.quantization != nullptr) {
  lhs_.source = lhs_.current = job.lhs.of_batch(batch);
  rhs_.source = rhs_.current = job.rhs.of_batch(batch);
  lhs_.copied_by_tile = blocking_.lhs == PackLevel::tile;
  rhs_.copied_by_tile = blocking_.rhs == PackLevel::tile;
  if (contraction_.start) start_ = contraction_.start->of_batch(batch);
  if (blocking_.home == Blocking::Home::piece) {
    home_ = packed_operand(scratch + blocking_.buffers.piece_sums, rule_.sum, rows, columns,
                           blocking_.tile[kM], blocking_.tile[kN], rule_.out.order);
  }
  if (blocking_.keeps_chain) {
    // A few rows times a wide rhs run along the sums and along several rows of the rhs in step. If those rows
    // all fall in the same sets of L1, sums that fall near them too are evicted, which took up to 1.6 times
    // as long on Zen 3. So the sums start halfway between the places where the rows can.
    const Address stride = (rhs_.source.rows.inner * size_of(rhs_.source.type)) | Blocking::kChainSlack;
    const Address wanted = rhs_.source.at(0, columns.first) + (stride & -stride) / 2;
    const Address buffer = scratch + blocking_.buffers.chain_sums;
    chain_ = packed_operand(buffer + (((wanted - buffer) % Blocking::kChainSlack) & -kCacheLine), rule_.sum,
                            rows, columns, blocking_.tile[kM], blocking_.tile[kN], {});
  }
}

Span PieceWalker::block_span(Loop loop, int64_t index) const {
  const int64_t offset = index * blocking_.block[loop];
  if (loop != kK)
    return {piece_[loop].first + offset, std::min(blocking_.block[loop], piece_[loop].size - offset)};
  if (offset < blocking_.regular_k)
    return {offset, std::min(blocking_.block[kK], blocking_.regular_k - offset)};
  return {blocking_.regular_k, contraction_.extent[kK] - blocking_.regular_k};
}

PieceWalker::Summing PieceWalker::summing_of(const Block& block) const {
  const bool is_first_chain = block.k_index < blocking_.chain_blocks;
  const int64_t place = is_first_chain ? block.k_index : block.k_index % blocking_.chain_blocks;
  const bool ends_chain = place + 1 == blocking_.chain_blocks || block.k_index + 1 == blocking_.k_blocks;
  const Operand* unfinished = blocking_.keeps_chain ? &chain_ : &home_;
  // What came before this chain is either where it starts, or is added when it ends.
  const Operand* earlier = !is_first_chain ? &home_ : contraction_.start ? &start_ : nullptr;
  const bool adds_last = !is_first_chain || blocking_.adds_start_last;
  const Operand* origin = adds_last ? nullptr : earlier;
  return {.start = place == 0 ? origin : unfinished,
          .addend = ends_chain && adds_last ? earlier : nullptr,
          .sums = ends_chain ? &home_ : unfinished};
}

void PieceWalker::run() {
  if (corrects_) prepare_zero_points();
  const int64_t counts[3] = {ceil_div(piece_[kM].size, blocking_.block[kM]),
                             ceil_div(piece_[kN].size, blocking_.block[kN]), blocking_.k_blocks};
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
    next.k_index = index[kK];
    const bool rhs_changes = more && (next.of[kN] != block.of[kN] || next.of[kK] != block.of[kK]);
    lookahead_ = rhs_changes && rule_.prefetch_lines > 0 && rule_.prefetch_ahead == 0
                     ? Lookahead(rhs_.source, next.of[kK], next.of[kN], rule_.prefetch_lines)
                     : Lookahead();
    run_block(block);
  }
  if (blocking_.home == Blocking::Home::piece && contraction_.finish == nullptr) {
    copy_block(strategy_.movers, home_, contraction_.out->of_batch(batch_), piece_[kM], piece_[kN]);
  }
}

// A block is copied only when the buffer holds another. That is what hoists the copy out of the loops that do
// not index the operand, whatever their order.
void PieceWalker::prepare_lhs(Span rows, Span depth) {
  const bool ragged =
      depth.end() > blocking_.regular_k && blocking_.lhs == PackLevel::edges && !lhs_.source.padded;
  if (blocking_.lhs != PackLevel::block && !ragged) {
    lhs_.current = lhs_.source;
    lhs_.held_depth.size = -1;
    return;
  }
  if (lhs_.held_others == rows && lhs_.held_depth == depth) return;
  lhs_.held_others = rows;
  lhs_.held_depth = depth;
  if (blocking_.converts_lhs) return convert_lhs(rows, depth);
  const Address buffer = scratch_ + blocking_.buffers.lhs;
  lhs_.current = blocking_.copies_lhs_rows
                     ? row_major_operand(buffer, rule_.kernel_lhs, rows, depth, blocking_.lhs_row)
                     : packed_operand(buffer, rule_.kernel_lhs, rows, depth, blocking_.tile[kM],
                                      blocking_.tile[kK], rule_.lhs.order);
  pack_block(strategy_.movers, lhs_.source, lhs_.current, rows, depth, 1, blocking_.tile[kK]);
}

int64_t PieceWalker::prepare_rhs(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  const bool ragged =
      depth.end() > blocking_.regular_k && blocking_.rhs == PackLevel::edges && !rhs_.source.padded;
  if (blocking_.rhs != PackLevel::block && !ragged) {
    rhs_.current = rhs_.source;
    rhs_.held_depth.size = -1;
    return 0;
  }
  if (rhs_.held_others == columns && rhs_.held_depth == depth) return 0;
  rhs_.held_others = columns;
  rhs_.held_depth = depth;
  if (const CodedRhs* coded = contraction_.coded_rhs; coded != nullptr) {
    rhs_.current = coded->expand(*coded, depth, columns, scratch_ + blocking_.buffers.rhs);
    return 0;
  }
  if (shared_rhs_ != nullptr && shared_rhs_->obtain(strategy_.movers, block.k_index, depth, columns)) {
    rhs_.current = shared_rhs_->packed();
    return 0;
  }
  rhs_.current = packed_operand(scratch_ + blocking_.buffers.rhs, rhs_.source.type, depth, columns,
                                blocking_.tile[kK], blocking_.tile[kN], rule_.rhs.order);
  // The copying kernel must be the one that cover would begin with.
  const int64_t height = std::min(rows.size, blocking_.tile[kM]);
  const bool fuses = blocking_.fuses_copy && (height == rule_.rows[0] || height >= 2 * rule_.rows[0]);
  const int64_t left = fuses ? columns.size - columns.size % blocking_.tile[kN] : 0;
  // Some kernels multiply whole vectors, where stale floats could raise an exception that the data does not.
  const bool unmasked = rule_.kind == KernelKind::interleaved || rule_.kind == KernelKind::dot;
  pack_block(strategy_.movers, rhs_.source, rhs_.current, depth, {columns.first + left, columns.size - left},
             blocking_.tile[kK],
             unmasked && rule_.sum != ElementType::i32 ? rule_.columns[rule_.column_sizes - 1] : 1);
  return left;
}

}  // namespace tilewright::detail
