#include "scheduling/tile_passes.h"

#include <bit>

#include "halide/passes.h"
#include "scheduling/move_shuffles.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;

Match required_if(bool is_sure) { return is_sure ? Match::required : Match::optional; }

/// Only a machine that multiplies in squares has dot products so deep. Its other kernels keep Halide's own.
bool has_squares(const TileShape& shape) {
  return shape.kind == KernelKind::dot && shape.tile_k == kSquareDepth && shape.vector_width() == 4 &&
         !shape.masked && !shape.is_column;
}

/// Some multiply-adds, such as Arm's, can take one operand from a lane of a register. Broadcasting each lhs
/// element as it is loaded would then take a vector pipe that a multiply-add could use. These are the cases
/// in which one load can serve several elements, or none if the kernel would not gain.
std::vector<AdjacentRuns> lhs_runs(const TileShape& shape, const Machine& machine, const TileInputs& inputs) {
  const bool steps_are_runs =
      shape.kind == KernelKind::dot || (shape.kind == KernelKind::rows && shape.tile_k == 1);
  if (!machine.has(detail::kMultipliesByLane) || !steps_are_runs || shape.unroll == 1) return {};
  // A square takes whole registers, which cost less to join from two loads than to cut from longer ones.
  if (has_squares(shape)) return {};
  // Where a row's steps are adjacent, one load serves all those that are unrolled.
  std::vector<AdjacentRuns> cases = {{inputs.lhs_step, shape.tile_k, shape.unroll, inputs.lhs_row}};
  // Where a step's rows are adjacent, as in a packed or transposed lhs, one load serves them all. One or two
  // rows save too little to be worth a copy of the loop.
  if (shape.rows > 2) cases.push_back({inputs.lhs_row, shape.tile_k, shape.rows, inputs.lhs_step});
  return cases;
}

/// A kernel for one column takes a register's worth of each row at a time.
TransposedReads lhs_columns(const TileShape& shape, const Machine& machine, const TileInputs& inputs) {
  const int bytes = inputs.lhs.type().bytes();
  const int cell = shape.kind == KernelKind::dot ? shape.tile_k : 1;
  const int cells = std::max(machine.lanes(bytes), shape.tile_k) / cell;
  const auto bits = [](int count) { return static_cast<std::int8_t>(std::countr_zero<unsigned>(count)); };
  return {.buffer = inputs.lhs,
          .row = inputs.lhs_row,
          .step = inputs.lhs_step,
          .group = shape.tile_k,
          .cell = cell,
          .rows = shape.lanes,
          .vectors = shape.rows / shape.lanes,
          .network = transposing_network({bits(cell), bits(shape.lanes), bits(cells), 0, 0}, bytes,
                                         machine.vector_bytes)};
}

}  // namespace

void run_tile_passes(LoweredKernel& kernel, const MatmulAlgorithm& matmul, const TileShape& shape,
                     const Machine& machine, const TileInputs& inputs) {
  // An epilogue such as x * 0 simplifies to one that needs no sums.
  const bool has_sums = !inputs.has_epilogue || kernel.computes(matmul.sums);

  if (shape.masked) {
    // Only the rows kind masks its products, and with them the sums and the lhs. Another kind may have masked
    // an addition to its sums, or a start with one value for each row.
    const bool masks_products = shape.kind == KernelKind::rows;
    unmask_registers(kernel, required_if(masks_products && has_sums));
    unmask_broadcasts(kernel, required_if(masks_products && has_sums));
    if (inputs.last_lanes.defined() && machine.has(detail::kSlowMaskedStore))
      store_in_pieces(kernel, matmul.out, inputs.last_lanes);
  }
  if (shape.kind == KernelKind::along_k && matmul.sums.type().is_float())
    add_lanes_in_halves(kernel, required_if(has_sums));
  if (shape.adds_pairs) add_pairs_narrowly(kernel, required_if(has_sums));
  if (has_squares(shape))
    multiply_in_squares(kernel, matmul.sums, shape.rows, shape.columns, required_if(has_sums));
  if (shape.masks_depth) add_masked_turn(kernel, kStepLoop, {{inputs.lhs, inputs.rhs}, inputs.last_depth});
  if (shape.copies_rhs) {
    insert_copy(kernel, kStepLoop,
                {.from = inputs.rhs,
                 .from_stride = inputs.rhs_step,
                 .to = inputs.copy,
                 .to_stride = inputs.copy_step,
                 .columns = shape.columns,
                 .lanes = shape.vector_width()});
  }
  const auto prefetch_in = [&](const std::string& loop, const Halide::Expr& stride) {
    if (shape.prefetch_lines == 0) return;
    insert_prefetch(kernel, loop,
                    {.address = inputs.prefetch,
                     .stride = stride,
                     .steps = shape.unroll,
                     .lines = shape.prefetch_lines,
                     .cache = shape.prefetch_cache});
  };
  if (shape.burst > 1 && !inputs.steps) {
    // LLVM spills sums around prefetches between the steps of a burst, and most calls need only a few.
    const Halide::Expr has_time =
        shape.prefetch_lines > 0 ? inputs.prefetch_step == 0 : Halide::cast<bool>(1);
    add_bursts(kernel, kStepLoop, {{inputs.lhs_step, inputs.lhs_row}, shape.burst, has_time});
    prefetch_in(kBurstLoop, inputs.burst_prefetch_step);
  }
  prefetch_in(kStepLoop, inputs.prefetch_step);
  if (shape.is_column && !shape.has_adjacent_rows)
    read_transposed(kernel, kStepLoop, lhs_columns(shape, machine, inputs));
  if (const std::vector<AdjacentRuns> cases = lhs_runs(shape, machine, inputs); !cases.empty()) {
    const bool has_loop = !inputs.steps || *inputs.steps / shape.unroll >= 2;
    read_by_lanes(kernel, kStepLoop, inputs.lhs, cases, required_if(has_sums && has_loop));
  }
}

}  // namespace tilewright::gen
