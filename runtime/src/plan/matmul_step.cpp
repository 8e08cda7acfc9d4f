// A contraction: the stock library's block walker, with the program's own rules, kernels and epilogue.
#include "plan/matmul_step.h"

#include "contract/select.h"
#include "matmul/walker.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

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
  Kernel kernels[kMostRuleKernels];
  const Strategy strategy = strategy_of(frame, step, rule, kernels);
  const StepEpilogue epilogue(frame, step, size_of(rule.sum));
  contraction.closure = &epilogue;
  walk(contraction, strategy, Blocking(contraction, rule, thread_limit(frame.context)), frame.context,
       frame.scratch);
}

constexpr MatmulPart kPart = {matmul_scratch_bytes, run_matmul};

}  // namespace

Address tilewright_part_matmul() { return address_of(&kPart); }

}  // namespace tilewright::detail
