// Runs a few steps on one block of rows after another. Each worker has a frame of its own, since its sizes
// and addresses are those of its block.
#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "plan/frame.h"
#include "plan/stretches.h"

namespace tilewright::detail {
namespace {

constexpr int64_t kFrameBytes = in_cache_lines(sizeof(Frame));

void enter_block(Frame& frame, const LoopStep& loop, int64_t block, int64_t buffers) {
  const Plan& plan = frame.plan();
  frame.registers[loop.block] = block;
  frame.registers[loop.buffers] = buffers;
  for (const Size number : frame[loop.registers])
    frame.registers[number] =
        frame.arithmetic(frame[plan.run.instructions][number - plan.prepare.instructions.count]);
}

/// A worker's scratch memory holds its frame, its buffers, and then what one step needs for itself.
struct Workers {
  Workers(Frame& frame, const LoopStep& loop)
      : blocks(frame[loop.blocks]), buffer_bytes(frame[loop.buffer_bytes]) {
    if (blocks == 0) return;
    const int64_t useful = std::min(frame[loop.elements] / loop.thread_grain, blocks);
    count = useful > 1 ? static_cast<int>(std::min<int64_t>(useful, thread_limit(frame.context))) : 1;
    // With one worker, the steps themselves may use the threads.
    threads = count > 1 ? 1 : frame.context.threads;
    const int given = std::exchange(frame.context.threads, threads);
    const int64_t across = frame[loop.blocks_across];
    int64_t most = 0;
    int64_t entered = blocks;
    // A smaller block may take another rule, which needs more. The first comes last, to leave the frame as it
    // was.
    for (const int64_t corner : {blocks - 1, blocks - across, across - 1, int64_t{0}}) {
      if (std::exchange(entered, corner) == corner) continue;
      enter_block(frame, loop, corner, 0);
      most = std::max(most, scratch_bytes(frame, loop.steps));
    }
    frame.context.threads = given;
    bytes = add_bytes(add_bytes(kFrameBytes, buffer_bytes), in_cache_lines(most));
  }

  int64_t blocks;
  int64_t buffer_bytes;
  int count = 1;
  int threads = 1;
  int64_t bytes = 0;  // for each
};

/// Only the start of each array is in use.
Frame& copy_frame(const Frame& frame, std::byte* memory) {
  const Plan& plan = frame.plan();
  Frame& copy = *new (memory) Frame;
  copy.program = frame.program;
  copy.link = frame.link;
  copy.context = frame.context;
  copy.constants = frame.constants;
  std::copy_n(frame.registers, plan.prepare.instructions.count + plan.run.instructions.count, copy.registers);
  std::copy_n(frame.bases, kFirstTensor + plan.run.arguments.count + plan.run.results.count, copy.bases);
  return copy;
}

}  // namespace

int64_t scratch_bytes(Frame& frame, const LoopStep& loop) {
  const Workers workers(frame, loop);
  return times_bytes(workers.count, workers.bytes);
}

Status run_loop(Frame& frame, const LoopStep& loop) {
  const Workers workers(frame, loop);
  if (workers.blocks == 0) return {};
  Status first_failure;
  std::atomic<int> failures = 0;
  run_in_stretches(frame.context, workers.count, workers.blocks, [&](int worker, int64_t block) {
    std::byte* memory = frame.scratch + worker * workers.bytes;
    Frame& own = copy_frame(frame, memory);
    own.context.threads = workers.threads;
    own.scratch = memory + kFrameBytes + workers.buffer_bytes;
    enter_block(own, loop, block,
                static_cast<int64_t>(address_of(memory + kFrameBytes) - own.bases[kWorkspace]));
    for (const Step& step : own[loop.steps]) {
      const Status status = run_step(own, step);
      if (!status.ok() && failures++ == 0) first_failure = status;
    }
  });
  return first_failure;
}

}  // namespace tilewright::detail
