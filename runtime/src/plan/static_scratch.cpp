// It is apart from the executor, because whatever names it links both of the matmul walkers.
#include <algorithm>

#include "contract/program_calls.h"
#include "plan/frame.h"

namespace tilewright::detail {

int64_t static_scratch_bytes(const void* plan, int threads) {
  Frame frame;
  frame.link.plan = address_of(plan);
  frame.link.parts[kMatmul] = tilewright_part_matmul();
  frame.link.parts[kBlockMatmul] = tilewright_part_block_matmul();
  frame.constants = frame[frame.plan().constants].data();
  frame.context.threads = threads;
  std::fill_n(frame.registers, kMaxRegisters, 0);
  std::fill_n(frame.bases, std::size(frame.bases), 0);
  return scratch_bytes(frame, frame.plan().run.steps);
}

}  // namespace tilewright::detail
