#include "matmul/gemm.h"

#include "contract/select.h"
#include "matmul/direct.h"
#include "matmul/epilogue.h"
#include "matmul/observer.h"
#include "matmul/request.h"
#include "matmul/walker.h"
#include "support/scratch.h"
#include "threads/parallel.h"

namespace tilewright::detail {

void gemm(const MatmulTable& table, const AnyView& lhs, const AnyView& rhs, const AnyView& out, double alpha,
          double beta, const Context& context) noexcept {
  if (out.shape[1] == 0 || out.shape[2] == 0) return;
  if (!observes_shapes() && alpha == 1 && (beta == 0 || beta == 1) &&
      multiply_directly(table, lhs, rhs, out, beta == 1, context))
    return;
  const MatmulEntry& entry = *table.find(lhs.type);
  const Movers movers = table.usable_movers();
  Contraction contraction;
  contraction.extent[kM] = out.shape[1];
  contraction.extent[kN] = out.shape[2];
  contraction.extent[kK] = lhs.shape[2];
  contraction.lhs = operand_of(lhs);
  contraction.rhs = operand_of(rhs);
  Epilogue epilogue(entry, movers, operand_of(out));
  epilogue.combine(contraction, alpha, beta);
  epilogue.attach(contraction);

  const Strategy strategy = {select_rule(entry.rules, contraction), entry.kernels, movers};
  if (observes_shapes()) report_shape(shape_of(contraction, operand_of(out), entry.describe(*strategy.rule)));
  if (strategy.rule->transposes) epilogue.transpose(contraction);
  const Blocking blocking(contraction, *strategy.rule, thread_limit(context));
  Scratch scratch;
  if (blocking.workspace_bytes > 0 && !scratch.acquire("gemm", context, blocking.workspace_bytes).ok())
    return walk_on_stack(contraction, strategy);
  walk(contraction, strategy, blocking, context, scratch.data());
}

[[gnu::noinline]] void walk_on_stack(const Contraction& contraction, const Strategy& strategy) {
  alignas(kCacheLine) std::byte workspace[kStackWorkspaceBytes];
  MatmulRule rule = *strategy.rule;
  for (OperandRule* operand : {&rule.lhs, &rule.rhs, &rule.out})
    operand->pack = std::min(operand->pack, PackLevel::block);
  rule.tile[kM] = rule.block[kM] = rule.rows[0];
  rule.tile[kN] = rule.block[kN] = rule.columns[0];
  rule.block[kK] = std::max<int64_t>(kStackWorkspaceBytes / rule.tile[kN], rule.tile[kK]);
  rule.sums_bytes = 1;
  for (;;) {
    const Blocking blocking(contraction, rule, 1);
    if (blocking.workspace_bytes <= kStackWorkspaceBytes)
      return walk(contraction, {&rule, strategy.kernels, strategy.movers}, blocking, {.threads = 1},
                  workspace);
    if (rule.block[kK] > rule.tile[kK]) {
      rule.block[kK] /= 2;
    } else {
      rule.tile[kM] = rule.block[kM] = 1;
      rule.tile[kN] = rule.block[kN] = rule.columns[rule.column_sizes - 1];
    }
  }
}

}  // namespace tilewright::detail
