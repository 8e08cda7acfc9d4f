// The kernel of an elementwise operation, alone or as an epilogue.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "program/codegen/element_exprs.h"
#include "program/codegen/map_operands.h"
#include "program/codegen/step_kernels.h"

namespace tilewright::gen {
namespace {

using Halide::Expr;

LoweredKernel lower_map(const std::string& symbol, const Machine& machine, Scalar body,
                        const std::vector<int>& strides, int unroll, int usual_columns) {
  const Halide::Var x("x");
  const Halide::Var y("y");
  MapOperands operands(x, y, strides);
  int widest = bytes_of(body->type);
  const auto leaf = [&](Scalar node, const Expr& position) {
    if (node->op == ScalarOp::input && strides[node->value + 1] != 0)
      widest = std::max(widest, bytes_of(node->type));
    return operands.leaf(node, position);
  };
  Halide::Func out("out");
  out(x, y) = element_expr(body, leaf, operands.zero());
  operands.output(out);

  // A row of a matmul's tile is only a few vectors. With no loop over them, they overlap in time, and a bias
  // stays in registers.
  if (usual_columns > 1)
    out.specialize(operands.columns() == usual_columns)
        .vectorize(x, usual_columns, Halide::TailStrategy::RoundUp);
  // Only adjacent elements have a masked load or store.
  const bool can_mask = machine.has(detail::kMasksAnyElement) && !operands.has_tables() &&
                        std::ranges::count(strides, kAnyStride) == 0;
  if (const int width = machine.lanes(widest) * unroll; width > 1) {
    out.vectorize(x, width, can_mask ? Halide::TailStrategy::Predicate : Halide::TailStrategy::GuardWithIf);
  }
  return operands.builder.lower(symbol, machine);
}

// Equal bodies are one object, so the address tells them apart.
KernelRecipe map_recipe(const MapBody& kernel, const std::vector<int>& strides, const Machine& extended,
                        int usual_columns = 0) {
  const Machine machine = root_machine(extended);
  return {fmt::format("map_{}_{}_u{}_c{}_{}", fmt::ptr(kernel.body), fmt::join(strides, ""), kernel.unroll,
                      usual_columns, machine.isa_name()),
          machine, [=](const std::string& symbol) {
            return lower_map(symbol, machine, kernel.body, strides, kernel.unroll, usual_columns);
          }};
}

}  // namespace

KernelRecipe map_kernel(const MapStep& step, const Machine& machine) {
  std::vector<int> strides;
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    const int own = stride_class(step.operands[i].strides.back());
    strides.push_back(step.schedule.levels[i] == detail::PackLevel::edges ? own : std::min(own, 1));
  }
  return map_recipe(step.kernel, strides, machine);
}

KernelRecipe epilogue_kernel(const MatmulStep& step, const Machine& machine) {
  std::vector<int> strides;
  for (const MatmulOperand& operand : step.finish_operands) {
    // Tiles that turn out to have one element take the outer stride.
    const bool is_fixed = operand.columns.tile->is_constant() && !operand.columns.tile->is(1);
    strides.push_back(is_fixed ? stride_class(operand.columns.inner) : kAnyStride);
  }
  strides.insert(strides.begin() + 1, 1);
  constexpr int kMostVectors = 4;
  const MatmulSchedule& general = step.rules.back();
  const std::int64_t columns = general.rule.tile[detail::kN];
  const bool is_narrow =
      columns <= kMostVectors * general.lanes && std::ranges::count(strides, kAnyStride) == 0;
  return map_recipe(step.finish, strides, machine, is_narrow ? static_cast<int>(columns) : 0);
}

}  // namespace tilewright::gen
