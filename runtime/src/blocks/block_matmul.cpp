// The entry point for matmuls with block-quantized weights.
#include <algorithm>

#include "blocks/block_walk.h"
#include "matmul/float_call.h"
#include "os/float_state.h"
#include "support/scratch.h"
#include "threads/parallel.h"

namespace tilewright::detail {

Status matmul(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out, const MatmulOptions& options,
              std::size_t* workspace_bytes) noexcept {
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
  TILEWRIGHT_TRY(request.describe_all_but_rhs(lhs, View<const float, 2>{nullptr, {layout.k, layout.n}}, out,
                                              options.keep_float_lhs ? ElementType::f32 : ElementType::i8));
  TILEWRIGHT_TRY(request.check_input(bytes_region("the packed rhs", rhs.data, packed_bytes)));
  request.contraction.rhs = operand_of(layout, address_of(rhs.data));
  request.contraction.prepacked = true;
  TILEWRIGHT_TRY(call.attach_epilogue());

  BlockWalk walk(request.contraction, layout, address_of(rhs.data), request.entry->rules,
                 thread_limit(options.context));
  const int64_t bytes = walk.workspace_bytes();
  if (workspace_bytes != nullptr) {
    *workspace_bytes = static_cast<std::size_t>(std::min<std::uint64_t>(workspace_for(bytes), SIZE_MAX));
    return {};
  }
  if (bytes == 0) return {};
  Scratch scratch;
  TILEWRIGHT_TRY(scratch.acquire(kOperation, options.context, bytes));
  const os::RoundingToNearest rounding(call.rounds_to_nearest() || !options.keep_float_lhs);
  walk.run({&walk.rule(), request.entry->kernels, request.movers}, options.context, scratch.data());
  return {};
}

}  // namespace tilewright::detail
