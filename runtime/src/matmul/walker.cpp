#include "matmul/walker.h"

#include "matmul/piece_walker.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// One operand at the `whole` level: a buffer for all of it, and the copies between the two. Setting
/// those up takes no time beside them, so it is marked as cold, which makes it smaller.
class WholeOperand {
 public:
  WholeOperand(const Job& job, const Context& context, Loop down, Loop across, int64_t batches)
      : job_(job),
        context_(context),
        rows_{0, job.contraction.extent[down]},
        columns_{0, job.contraction.extent[across]},
        tile_rows_(job.blocking.tile[down]),
        tile_columns_(job.blocking.tile[across]),
        batches_(batches) {}

  Operand in(Address memory, ElementType type, TileOrder order) const {
    Operand packed = packed_operand(memory, type, rows_, columns_, tile_rows_, tile_columns_, order);
    if (batches_ > 1)
      packed.batch_stride = round_up(rows_.size, tile_rows_) * round_up(columns_.size, tile_columns_);
    return packed;
  }

  [[gnu::cold]] void copy(const Operand& from, const Operand& to, bool pads) const {
    const int64_t band = round_up(ceil_div(rows_.size, job_.blocking.workers), tile_rows_);
    const int64_t bands = band == 0 ? 0 : ceil_div(rows_.size, band);
    run_pieces(context_, job_.blocking.workers, batches_ * bands, [&](int, int64_t piece) {
      const int64_t first = piece % bands * band;
      pack_block(job_.strategy.movers, from.of_batch(piece / bands), to.of_batch(piece / bands),
                 {first, std::min(band, rows_.size - first)}, columns_, pads ? tile_rows_ : 1,
                 pads ? tile_columns_ : 1);
    });
  }

  [[gnu::cold]] Operand pack(const Operand& source, Address memory, TileOrder order) const {
    const Operand packed = in(memory, source.type, order);
    copy(source, packed, true);
    return packed;
  }

 private:
  const Job& job_;
  const Context& context_;
  Span rows_;
  Span columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t batches_;
};

}  // namespace

void walk_piece(const Job& job, Address workspace, int worker, int64_t piece) {
  const Blocking& blocking = job.blocking;
  const auto span = [&](Loop loop, int64_t index) {
    const int64_t first = index * blocking.piece[loop];
    return Span{first, std::min(blocking.piece[loop], job.contraction.extent[loop] - first)};
  };
  const int64_t per_batch = blocking.pieces[kM] * blocking.pieces[kN];
  const int64_t in_batch = piece % per_batch;
  PieceWalker(job, workspace + worker * blocking.worker_bytes, piece / per_batch,
              span(kM, in_batch % blocking.pieces[kM]), span(kN, in_batch / blocking.pieces[kM]))
      .run();
}

void walk(const Contraction& contraction, const Strategy& strategy, const Blocking& blocking,
          const Context& context, std::byte* workspace) {
  const int64_t per_batch = blocking.pieces[kM] * blocking.pieces[kN];
  if (contraction.batch == 0 || per_batch == 0) return;
  const MatmulRule& rule = *strategy.rule;
  const Address memory = address_of(workspace);
  Job job = {contraction,     strategy,        blocking,
             contraction.lhs, contraction.rhs, contraction.out.value_or(Operand{})};
  const auto batches = [&](const Operand& input) { return input.batch_stride != 0 ? contraction.batch : 1; };
  if (blocking.lhs == PackLevel::whole) {
    job.lhs = WholeOperand(job, context, kM, kK, batches(job.lhs))
                  .pack(job.lhs, memory + blocking.whole_lhs, rule.lhs.order);
  }
  if (blocking.rhs == PackLevel::whole) {
    job.rhs = WholeOperand(job, context, kK, kN, batches(job.rhs))
                  .pack(job.rhs, memory + blocking.whole_rhs, rule.rhs.order);
  }
  std::optional<SharedRhs> shared_rhs;
  if (blocking.shares_rhs) job.shared_rhs = &shared_rhs.emplace(contraction, rule, blocking, memory);
  const WholeOperand sums(job, context, kM, kN, contraction.batch);
  const bool whole_sums = blocking.home == Blocking::Home::whole;
  if (whole_sums) job.home = sums.in(memory + blocking.whole_sums, rule.sum, rule.out.order);

  run_pieces(context, blocking.workers, contraction.batch * per_batch,
             [&](int worker, int64_t piece) { walk_piece(job, memory, worker, piece); });
  if (whole_sums && contraction.finish == nullptr) sums.copy(job.home, *contraction.out, false);
}

}  // namespace tilewright::detail
