// The entry point for matmuls with block-quantized weights.
#include "blocks/block_walk.h"
#include "matmul/float_call.h"
#include "matmul/nested.h"
#include "matmul/observer.h"
#include "os/float_state.h"
#include "support/scratch.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

[[gnu::cold]] void report_blocks(const Request& request, const BlockLayout& layout, const MatmulRule& rule) {
  tilewright_matmul_shape shape = shape_of(request.contraction, request.out, request.entry->describe(rule));
  shape.lhs_type = name_of(request.entry->lhs);
  shape.rhs_type = name_of(layout.format);
  shape.block_size = static_cast<int32_t>(block_of(layout));
  shape.zero_points = layout.has_zero_points;
  shape.scale_type = name_of(layout.scale_type);
  report_shape(shape);
}

template <int kMostRank>
Status multiply(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out, const MatmulOptions& options,
                std::size_t* workspace_bytes) {
  constexpr const char* kOperation = "matmul";
  const BlockLayout& layout = rhs.layout;
  int64_t packed_bytes = 0;
  TILEWRIGHT_TRY(measure_matrix(kOperation, rhs, packed_bytes));
  if (!is_block_operand(lhs.type) || !is_block_operand(out.type)) {
    return Status::error(StatusCode::invalid_argument, "%s: cannot multiply %s by %s into %s", kOperation,
                         name_of(lhs.type), name_of(layout.format), name_of(out.type));
  }
  FloatCall call(rhs.table->products_for(layout), options, purpose_of(workspace_bytes));
  Request& request = call.request;
  request.most_rank = kMostRank;
  TILEWRIGHT_TRY(request.describe_all_but_rhs(lhs, View<const float, 2>{nullptr, {layout.k, layout.n}}, out,
                                              options.keep_float_lhs ? ElementType::f32 : ElementType::i8));
  TILEWRIGHT_TRY(request.check_input(bytes_region("the packed rhs", rhs.data, packed_bytes)));
  request.contraction.rhs = operand_of(layout, address_of(rhs.data));
  request.contraction.prepacked = true;
  TILEWRIGHT_TRY(call.attach_epilogue());
  if constexpr (kMostRank == 4) {
    if (NestedViews views = {lhs, {}, out, options.residual, options.gate}; views.merge_batches())
      return matmul(views.lhs, rhs, views.out, views.in(options), workspace_bytes);
  }

  const auto walk_of = [&](const Contraction& contraction) {
    return BlockWalk(contraction, layout, address_of(rhs.data), request.entry->rules,
                     thread_limit(options.context));
  };
  BlockWalk walk = walk_of(request.contraction);
  const int64_t bytes = out.outer_extent != 0 ? walk.workspace_bytes() : 0;
  if (workspace_bytes != nullptr) {
    *workspace_bytes = reported_size(bytes);
    return {};
  }
  if (bytes == 0) return {};
  if (kMostRank == 3 && observes_shapes()) report_blocks(request, layout, walk.rule());
  Scratch scratch;
  TILEWRIGHT_TRY(scratch.acquire(kOperation, options.context, bytes));
  const os::RoundingToNearest rounding(call.rounds_to_nearest() || !options.keep_float_lhs);
  const Strategy strategy = {&walk.rule(), request.entry->kernels, request.movers};
  walk.run(strategy, options.context, scratch.data());
  if constexpr (kMostRank == 4) {
    // All threads read one prepared lhs at a time, so the products take turns.
    const NestedViews views = {lhs, {}, out, options.residual, options.gate};
    for (int64_t index = 1; index < out.outer_extent; ++index) {
      const InnerProduct product(request, views, index);
      walk_of(product.contraction).run(strategy, options.context, scratch.data());
    }
  }
  return {};
}

}  // namespace

Status matmul(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out, const MatmulOptions& options,
              std::size_t* workspace_bytes) noexcept {
  return multiply<3>(lhs, rhs, out, options, workspace_bytes);
}

Status nested_matmul(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out,
                     const MatmulOptions& options, std::size_t* workspace_bytes) noexcept {
  return multiply<4>(lhs, rhs, out, options, workspace_bytes);
}

}  // namespace tilewright::detail
