#include "matmul/nested.h"

#include "matmul/float_call.h"
#include "matmul/piece_walker.h"
#include "matmul/quantized_call.h"
#include "matmul/walker.h"
#include "os/float_state.h"
#include "support/scratch.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// How far a view's data is at that index of the outer batch from where it is at the first.
Address bytes_to(const AnyView& view, int64_t index) {
  return static_cast<Address>(outer_stride_of(view)) * static_cast<Address>(index * size_of(view.type));
}

/// The blocking for the pieces of `count` such contractions, taken as one job.
Blocking blocking_of_all(Contraction contraction, int64_t count, const MatmulRule& rule, int threads) {
  contraction.batch *= count;
  contraction.rhs.batch_stride = 1;  // so that the pieces share no packed rhs
  return {contraction, rule, threads};
}

bool copies_a_whole_operand(const Blocking& blocking) {
  return blocking.lhs == PackLevel::whole || blocking.rhs == PackLevel::whole ||
         blocking.home == Blocking::Home::whole;
}

template <class Call>
Status plan_and_run(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                    const typename Call::Options& options, std::size_t* workspace_bytes) {
  Call call(table, options, purpose_of(workspace_bytes));
  call.request.most_rank = 4;
  TILEWRIGHT_TRY(call.plan(lhs, rhs, out));
  NestedViews views = {lhs, rhs.plain, out, options.residual, options.gate};
  if (rhs.packed != nullptr && views.merge_batches())
    return matmul(table, views.lhs, rhs, views.out, views.in(options), workspace_bytes);
  const os::RoundingToNearest rounding(call.rounds_to_nearest());
  return call.request.run_nested(views, workspace_bytes);
}

}  // namespace

InnerProduct::InnerProduct(const Request& request, const NestedViews& views, int64_t index)
    : contraction(request.contraction), epilogue(request.epilogue()) {
  const auto at = [&](const AnyView& view) { return address_of(view.data) + bytes_to(view, index); };
  epilogue.point_at(contraction, at(views.lhs), contraction.prepacked ? contraction.rhs.data : at(views.rhs),
                    at(views.out));
  epilogue.point_terms_at(at(views.residual), at(views.gate));
}

bool NestedViews::merge_batches() {
  const int64_t outer = out.outer_extent;
  const int64_t inner = out.shape[0];
  // The strides of an empty out, and so those of its inputs, may be anything.
  if (ViewRegion("out", out).empty()) return false;
  const auto inner_stride = [&](const AnyView& view) {
    return inner == 1 ? outer_stride_of(view) : view.shape[0] > 1 ? view.strides[0] : 0;
  };
  const auto all = {&lhs, &out, &residual, &gate};
  for (const AnyView* view : all) {
    if (outer > 1 &&
        static_cast<Address>(outer_stride_of(*view)) != static_cast<Address>(inner_stride(*view)) * inner)
      return false;
  }
  for (AnyView* view : all) {
    if (view->rank == 0) continue;
    view->strides[0] = inner_stride(*view);
    view->shape[0] = view->strides[0] != 0 ? outer * inner : 1;
    view->outer_extent = 1;
    view->rank = 3;
  }
  return true;
}

Status Request::run_nested(const NestedViews& views, std::size_t* workspace_bytes) const {
  if (rule_ == nullptr) return run(workspace_bytes);
  const int64_t count = views.out.outer_extent;
  // The pieces of such a walk depend on copies before and after them, so those products take turns.
  const bool takes_turns = count == 1 || copies_a_whole_operand(blocking_.value);
  const Blocking blocking =
      takes_turns ? blocking_.value : blocking_of_all(contraction, count, *rule_, thread_limit(context_));
  if (workspace_bytes != nullptr) {
    *workspace_bytes = reported_size(blocking.workspace_bytes);
    return {};
  }
  Scratch scratch;
  TILEWRIGHT_TRY(scratch.acquire(operation_, context_, blocking.workspace_bytes));
  const Strategy strategy = {rule_, entry->kernels, movers};
  const int64_t pieces = takes_turns ? 1 : contraction.batch * blocking.pieces[kM] * blocking.pieces[kN];
  run_pieces(context_, takes_turns ? 1 : blocking.workers, count * pieces, [&](int worker, int64_t piece) {
    const InnerProduct product(*this, views, piece / pieces);
    const Contraction& placed = product.contraction;
    if (takes_turns) return walk(placed, strategy, blocking, context_, scratch.data());
    walk_piece({placed, strategy, blocking, placed.lhs, placed.rhs, placed.out.value_or(Operand{})},
               address_of(scratch.data()), worker, piece % pieces);
  });
  return {};
}

Status nested_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                     const MatmulOptions& options, std::size_t* workspace_bytes) noexcept {
  return plan_and_run<FloatCall>(table, lhs, rhs, out, options, workspace_bytes);
}

Status nested_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                     const QuantizedOptions& options, std::size_t* workspace_bytes) noexcept {
  return plan_and_run<QuantizedCall>(table, lhs, rhs, out, options, workspace_bytes);
}

}  // namespace tilewright::detail
