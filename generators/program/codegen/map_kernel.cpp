// The kernel of an elementwise operation, alone or as an epilogue.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>

#include "contract/map_arguments.h"
#include "halide/kernel_builder.h"
#include "program/codegen/element_exprs.h"
#include "program/codegen/step_kernels.h"

namespace tilewright::gen {
namespace {

using detail::MapArguments;
using Halide::Expr;
using std::int64_t;

// The stride along the columns that a kernel is compiled for: 0, 1, or kAnyStride.
constexpr int kAnyStride = 2;
int stride_class(Scalar stride) {
  return stride->is(0) || stride->is(1) ? static_cast<int>(stride->value) : kAnyStride;
}

LoweredKernel lower_map(const std::string& symbol, const Machine& machine, Scalar body,
                        const std::vector<int>& strides, int unroll) {
  KernelBuilder builder;
  const Halide::Var x("x");
  const Halide::Var y("y");
  const auto offset_of = [](int64_t operand) {
    return offsetof(MapArguments, operands) + operand * sizeof(MapArguments::Rows);
  };
  const auto dims_of = [&](int64_t operand) -> std::vector<BufferDim> {
    const auto field = [&](const char* name, std::size_t offset) {
      return builder.integer(fmt::format("{}{}", name, operand), offset_of(operand) + offset);
    };
    return {{strides[operand] == kAnyStride ? field("column", offsetof(MapArguments::Rows, column))
                                            : strides[operand]},
            {field("row", offsetof(MapArguments::Rows, row))}};
  };
  int widest = bytes_of(body->type);
  std::map<int64_t, Halide::ImageParam> tables;
  const auto leaf = [&](Scalar node, const Expr& position) -> Expr {
    const Halide::Type type = value_type(node->type);
    const int64_t number = node->value;
    if (node->op == ScalarOp::argument) {
      return builder.scalar(fmt::format("scalar{}", number), type,
                            offsetof(MapArguments, scalars) + number * sizeof(int64_t));
    }
    if (node->op == ScalarOp::index) {
      const Expr first = builder.scalar(fmt::format("first{}", number), type,
                                        offsetof(MapArguments, first) + number * sizeof(int64_t));
      return number > 1 ? first : first + Halide::cast(type, number == 0 ? x : y);
    }
    if (node->op == ScalarOp::extract) {
      if (!tables.contains(number))
        tables.emplace(number, builder.input(fmt::format("table{}", number), type, offset_of(number), {{1}}));
      return tables.at(number)(position);
    }
    widest = std::max(widest, type.bytes());
    return builder.input(fmt::format("input{}", number), type, offset_of(number + 1), dims_of(number + 1))(
        strides[number + 1] == 0 ? Expr(0) : x, y);
  };
  Halide::Func out("out");
  out(x, y) =
      element_expr(body, leaf, builder.scalar("zero", Halide::UInt(64), offsetof(MapArguments, zero)));
  std::vector<BufferDim> dims = dims_of(0);
  dims[0].extent = builder.integer("columns", offsetof(MapArguments, columns));
  dims[1].extent = builder.integer("rows", offsetof(MapArguments, rows));
  builder.output(out, offset_of(0), dims);

  // Only adjacent elements have a masked load or store.
  const bool can_mask =
      machine.has(detail::kMasksAnyElement) && tables.empty() && std::ranges::count(strides, kAnyStride) == 0;
  if (const int width = machine.lanes(widest) * unroll; width > 1) {
    out.vectorize(x, width, can_mask ? Halide::TailStrategy::Predicate : Halide::TailStrategy::GuardWithIf);
  }
  return builder.lower(symbol, machine);
}

// Equal bodies are one object, so the address tells them apart.
KernelRecipe map_recipe(const MapBody& kernel, const std::vector<int>& strides, const Machine& extended) {
  const Machine machine = root_machine(extended);
  return {fmt::format("map_{}_{}_u{}_{}", fmt::ptr(kernel.body), fmt::join(strides, ""), kernel.unroll,
                      machine.isa_name()),
          machine, [=](const std::string& symbol) {
            return lower_map(symbol, machine, kernel.body, strides, kernel.unroll);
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
  return map_recipe(step.finish, strides, machine);
}

}  // namespace tilewright::gen
