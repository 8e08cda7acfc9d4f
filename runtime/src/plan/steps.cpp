// Runs a step of any kind. The stock library's pack, unpack, pad, fill and transpose carry out the moves.
#include <algorithm>

#include "contract/map_arguments.h"
#include "plan/frame.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

struct EvaluatedView {  // NOLINT(*-member-init)
  EvaluatedView(const Frame& frame, const PlanView& planned)
      : view{pointer_to(frame[planned.place]), frame.evaluate(planned.shape, shape),
             frame.evaluate(planned.strides, strides)} {}

  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
  Strided view;
};

const MatmulPart& part_for(const Frame& frame, const MatmulStep& step) {
  return *pointer_to<const MatmulPart>(frame.link.parts[step.blocks.format < 0 ? kMatmul : kBlockMatmul]);
}

Status run_move(Frame& frame, Step::Kind kind, const MoveStep& step) {
  const EvaluatedView from(frame, step.from);
  const EvaluatedView to(frame, step.to);
  // A result that is not dense is made in the workspace, and copied from there.
  const Address base = frame.bases[step.to.place.base];
  const bool is_copied = base >= frame.bases[kWorkspace] && base < address_of(frame.scratch);
  Mover mover = frame.mover(step.to.element_bytes, step.may_stream != 0 && !is_copied);
  OddKernel own = {step.odd_tile, nullptr};
  if (own.tile.cell != 0) {
    frame.get_kernels(step.group, &own.kernel);
    mover.odd_tiles = {&own, 1};
  }
  const MoveTable table = {{&mover, 1}};
  const int64_t bits = frame[step.value.offset];
  const void* value = step.value.base == kNowhere ? &bits : pointer_to(frame[step.value]);
  const auto tiling = [&](List packed) {
    return TilingLists{frame[step.positions], packed.last(step.positions.count), frame[step.permutation]};
  };
  int64_t low[kMaxRank];
  int64_t high[kMaxRank];
  switch (kind) {
    case Step::Kind::fill: return fill(table, to.view, value, frame.context);
    case Step::Kind::pack:
      return pack(table, from.view, to.view, tiling(to.view.shape), step.has_value != 0 ? value : nullptr,
                  frame.context);
    case Step::Kind::unpack: return unpack(table, from.view, to.view, tiling(from.view.shape), frame.context);
    case Step::Kind::pad:
      return pad(table, from.view, to.view, frame.evaluate(step.low, low), frame.evaluate(step.high, high),
                 value, frame.context);
    default: return transpose(table, from.view, to.view, frame[step.permutation], frame.context);
  }
}

void run_kernel(Frame& frame, const KernelStep& step) {
  Kernel entries[2];
  frame.get_kernels(step.group, entries);
  Address own[4 + kMaxMapOperands];  // kNowhere, the lhs, the rhs, the start, and the epilogue's
  Address* next = own;
  *next++ = frame.bases[kNowhere];
  for (const Place& operand : frame[step.operands]) *next++ = frame[operand];
  entries[0](step.operands.count != 0 ? own : frame.bases);
}

}  // namespace

const KernelStep* whole_kernel(const Frame& frame, const Step& step) {
  if (step.kind == Step::Kind::kernel) return &frame.at<KernelStep>(step.offset);
  if (step.kind != Step::Kind::matmul) return nullptr;
  const KernelStep& serial = frame.at<MatmulStep>(step.offset).serial;
  return serial.group >= 0 && thread_limit(frame.context) == 1 ? &serial : nullptr;
}

int64_t scratch_bytes(Frame& frame, Array<Step> steps) {
  int64_t most = 0;
  for (const Step& step : frame[steps]) {
    if (step.kind == Step::Kind::map)
      most = std::max(most, scratch_bytes(frame, frame.at<MapStep>(step.offset)));
    if (step.kind == Step::Kind::loop)
      most = std::max(most, scratch_bytes(frame, frame.at<LoopStep>(step.offset)));
    if (step.kind != Step::Kind::matmul || whole_kernel(frame, step) != nullptr) continue;
    const MatmulStep& matmul = frame.at<MatmulStep>(step.offset);
    most = std::max(most, part_for(frame, matmul).scratch_bytes(frame, matmul));
  }
  return std::min(most, kTooManyBytes);
}

Status run_step(Frame& frame, const Step& step) {
  if (const KernelStep* kernel = whole_kernel(frame, step)) {
    run_kernel(frame, *kernel);
  } else if (step.kind == Step::Kind::matmul) {
    const MatmulStep& matmul = frame.at<MatmulStep>(step.offset);
    part_for(frame, matmul).run(frame, matmul);
  } else if (step.kind == Step::Kind::map) {
    run_map(frame, frame.at<MapStep>(step.offset));
  } else if (step.kind == Step::Kind::loop) {
    return run_loop(frame, frame.at<LoopStep>(step.offset));
  } else if (step.kind == Step::Kind::require) {
    return run_require(frame, frame.at<RequireStep>(step.offset));
  } else {
    return run_move(frame, step.kind, frame.at<MoveStep>(step.offset));
  }
  return {};
}

}  // namespace tilewright::detail
