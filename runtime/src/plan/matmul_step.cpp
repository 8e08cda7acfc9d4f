// A contraction: the stock library's block walker, with the program's own rules, kernels and epilogue.
#include <algorithm>
#include <new>

#include "contract/program_calls.h"
#include "contract/select.h"
#include "matmul/walker.h"
#include "plan/frame.h"
#include "plan/map_kernel.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

Operand operand_of(const Frame& frame, const MatmulStep::Operand& operand) {
  const auto axis = [&](const MatmulStep::Axis& planned) {
    const int64_t tile = frame[planned.tile];
    return tile == 0 ? Axis{frame[planned.inner]}
                     : tiled_axis(tile, frame[planned.outer], frame[planned.inner]);
  };
  return {frame[operand.place], operand.type,          operand.padded != 0,
          axis(operand.rows),   axis(operand.columns), frame[operand.batch_stride]};
}

/// The elementwise kernel that takes each finished tile.
class Epilogue {
 public:
  Epilogue(Frame& frame, const MatmulStep& step, int64_t sum_bytes)  // NOLINT(*-member-init)
      : frame_(frame), step_(step), sum_bytes_(sum_bytes) {
    if (step.finish_operands.count != 0) frame.get_kernels(step.finish_group, &kernel_);
    Operand* next = operands_;
    for (const MatmulStep::Operand& operand : frame[step.finish_operands])
      new (next++) Operand(operand_of(frame, operand));
  }

  static void finish(const void* closure, const FinishedTile& tile) {
    const Epilogue& epilogue = *static_cast<const Epilogue*>(closure);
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

Contraction contraction_of(const Frame& frame, const MatmulStep& step) {
  Contraction contraction;
  contraction.batch = frame[step.batch];
  for (const Loop loop : {kM, kN, kK}) contraction.extent[loop] = frame[step.extent[loop]];
  contraction.lhs = operand_of(frame, step.lhs);
  contraction.rhs = operand_of(frame, step.rhs);
  contraction.prepacked = step.prepacked != 0;
  if (step.start.place.base != kNowhere) contraction.start = operand_of(frame, step.start);
  if (step.out.place.base != kNowhere) contraction.out = operand_of(frame, step.out);
  if (step.finish_operands.count != 0) contraction.finish = Epilogue::finish;
  return contraction;
}

bool is_empty(const Contraction& contraction) {
  return contraction.batch == 0 || contraction.extent[kM] == 0 || contraction.extent[kN] == 0;
}

const MatmulRule& rule_for(const Frame& frame, const MatmulStep& step, const Contraction& contraction) {
  const std::span<const MatmulRule> rules = frame[step.rules];
  const MatmulRule* rule = rules.size() > 1 ? select_rule(rules, contraction) : nullptr;
  return rule != nullptr ? *rule : rules.back();
}

int64_t matmul_scratch_bytes(const Frame& frame, const MatmulStep& step) {
  const Contraction contraction = contraction_of(frame, step);
  if (is_empty(contraction)) return 0;
  return Blocking(contraction, rule_for(frame, step, contraction), thread_limit(frame.context))
      .workspace_bytes;
}

void run_matmul(Frame& frame, const MatmulStep& step) {
  Contraction contraction = contraction_of(frame, step);
  if (is_empty(contraction)) return;
  const MatmulRule& rule = rule_for(frame, step, contraction);
  Kernel kernels[kMaxKernelSizes * kMaxKernelSizes + kHelperCount];
  frame.get_kernels(frame[step.groups][&rule - frame[step.rules].data()], kernels);
  Strategy strategy = {&rule, kernels, {}};
  for (int log_bytes = 0; log_bytes < 4; ++log_bytes) {
    const MoveTable* table = frame.move_table(1 << log_bytes);
    if (table != nullptr) strategy.movers.by_log_bytes[log_bytes] = select_mover(*table, frame.link.isas);
  }
  const Epilogue epilogue(frame, step, size_of(rule.sum));
  contraction.closure = &epilogue;
  walk(contraction, strategy, Blocking(contraction, rule, thread_limit(frame.context)), frame.context,
       frame.scratch);
}

constexpr MatmulPart kPart = {matmul_scratch_bytes, run_matmul};

}  // namespace

Address tilewright_part_matmul() { return address_of(&kPart); }

// It is here so that only what names it links the matmul walker.
int64_t static_scratch_bytes(const void* plan, int threads) {
  Frame frame;
  frame.link.plan = address_of(plan);
  frame.link.parts[kMatmul] = tilewright_part_matmul();
  frame.constants = frame[frame.plan().constants].data();
  frame.context.threads = threads;
  std::fill_n(frame.registers, kMaxRegisters, 0);
  std::fill_n(frame.bases, std::size(frame.bases), 0);
  return scratch_bytes(frame, frame.plan().run.steps);
}

}  // namespace tilewright::detail
