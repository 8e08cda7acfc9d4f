// What a plan's MatmulStep means to a walker, whether its rhs is plain or block-quantized.
#pragma once

#include <algorithm>
#include <new>

#include "contract/contraction.h"
#include "contract/matmul_rule.h"
#include "plan/frame.h"
#include "plan/map_kernel.h"

namespace tilewright::detail {

inline Operand operand_of(const Frame& frame, const MatmulStep::Operand& operand) {
  const auto axis = [&](const MatmulStep::Axis& planned) {
    const int64_t tile = frame[planned.tile];
    return tile == 0 ? Axis{frame[planned.inner]}
                     : tiled_axis(tile, frame[planned.outer], frame[planned.inner]);
  };
  return {frame[operand.place], operand.type,          operand.padded != 0,
          axis(operand.rows),   axis(operand.columns), frame[operand.batch_stride]};
}

/// The elementwise kernel that takes each finished tile.
class StepEpilogue {
 public:
  StepEpilogue(Frame& frame, const MatmulStep& step, int64_t sum_bytes)  // NOLINT(*-member-init)
      : frame_(frame), step_(step), sum_bytes_(sum_bytes) {
    if (step.finish_operands.count != 0) frame.get_kernels(step.finish_group, &kernel_);
    Operand* next = operands_;
    for (const MatmulStep::Operand& operand : frame[step.finish_operands])
      new (next++) Operand(operand_of(frame, operand));
  }

  static void finish(const void* closure, const FinishedTile& tile) {
    const StepEpilogue& epilogue = *static_cast<const StepEpilogue*>(closure);
    for (int64_t row = tile.rows.first; row < tile.rows.end();) {
      const Span rows = epilogue.stretch(&Operand::rows, row, tile.rows.end());
      for (int64_t column = tile.columns.first; column < tile.columns.end();) {
        const Span columns = epilogue.stretch(&Operand::columns, column, tile.columns.end());
        epilogue.run(tile, rows, columns);
        column = columns.end();
      }
      row = rows.end();
    }
  }

 private:
  std::span<const Operand> operands() const { return {operands_, operands_ + step_.finish_operands.count}; }

  /// The longest span from `first` that crosses the edge of no operand's tile.
  Span stretch(Axis Operand::* axis, int64_t first, int64_t end) const {
    for (const Operand& operand : operands()) {
      if (const int64_t tile = (operand.*axis).tile; tile != 0)
        end = std::min(end, first - first % tile + tile);
    }
    return {first, end - first};
  }

  void run(const FinishedTile& tile, Span rows, Span columns) const {
    MapArguments arguments;
    arguments.first[0] = arguments.first[1] = 0;
    frame_.evaluate(step_.finish_scalars, arguments.scalars);
    MapRows all[kMaxMapOperands];
    MapRows* next = all;
    for (const Operand& operand : operands()) {
      const int64_t bytes = size_of(operand.type);
      *next++ = {operand.at(rows.first, columns.first) + tile.batch * operand.batch_stride * bytes,
                 operand.rows.inner, operand.columns.inner, bytes};
      if (next != all + 1) continue;
      const int64_t offset =
          (rows.first - tile.rows.first) * tile.row_stride + columns.first - tile.columns.first;
      *next++ = {tile.sums + offset * sum_bytes_, tile.row_stride, 1, sum_bytes_};
    }
    call_map_kernel(kernel_, arguments, all, static_cast<int>(next - all), rows.size, columns.size);
  }

  const Frame& frame_;
  const MatmulStep& step_;
  int64_t sum_bytes_;
  Kernel kernel_ = nullptr;
  union {  // so that those a call does not use are not initialized
    Operand operands_[kMaxMapOperands];
  };
};

inline Contraction contraction_of(const Frame& frame, const MatmulStep& step) {
  Contraction contraction;
  contraction.batch = frame[step.batch];
  for (const Loop loop : {kM, kN, kK}) contraction.extent[loop] = frame[step.extent[loop]];
  contraction.lhs = operand_of(frame, step.lhs);
  contraction.rhs = operand_of(frame, step.rhs);
  contraction.prepacked = step.prepacked != 0;
  if (step.start.place.base != kNowhere) contraction.start = operand_of(frame, step.start);
  if (step.out.place.base != kNowhere) contraction.out = operand_of(frame, step.out);
  if (step.finish_operands.count != 0) contraction.finish = StepEpilogue::finish;
  return contraction;
}

inline bool is_empty(const Contraction& contraction) {
  return contraction.batch == 0 || contraction.extent[kM] == 0 || contraction.extent[kN] == 0;
}

inline constexpr int kMostRuleKernels = kMaxKernelSizes * kMaxKernelSizes + kHelperCount;

/// `rule` is one of the step's. Its kernels are stored in `kernels`, which the result points to.
inline Strategy strategy_of(Frame& frame, const MatmulStep& step, const MatmulRule& rule,
                            Kernel (&kernels)[kMostRuleKernels]) {
  frame.get_kernels(frame[step.groups][&rule - frame[step.rules].data()], kernels);
  Strategy strategy = {&rule, kernels, {}};
  for (int log_bytes = 0; log_bytes < 4; ++log_bytes) {
    const MoveTable* table = frame.move_table(1 << log_bytes);
    if (table != nullptr) strategy.movers.by_log_bytes[log_bytes] = select_mover(*table, frame.link.isas);
  }
  return strategy;
}

}  // namespace tilewright::detail
