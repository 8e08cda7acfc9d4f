// The kernel of a reduction or a scan: an algorithm of algorithms/reductions.h on the program's own
// expressions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <ranges>

#include "halide/barriers.h"
#include "halide/statement.h"
#include "program/codegen/element_exprs.h"
#include "program/codegen/map_operands.h"
#include "program/codegen/step_kernels.h"
#include "program/graph/verifier.h"
#include "program/limits.h"
#include "scheduling/reduction_schedule.h"

namespace tilewright::gen {
namespace {

using Halide::Expr;
using Exprs = ReductionTerms::Exprs;

struct ReductionKernel {
  // One pipeline's view of the operands.
  class Terms : public ReductionTerms {
   public:
    explicit Terms(const ReductionKernel& kernel)
        : operands(x, y, kernel.strides, kernel.reduction.row_strides), loops_(kernel.reduction.loops) {
      for (const Reduction::Loop& loop : std::views::reverse(loops_))
        extents.push_back(operands.integer(loop.extent));
      const Exprs nowhere(extents.size(), 0);
      for (const Scalar start : kernel.reduction.starts) starts.push_back(value(start, {}, nowhere));
      step = [&](const Exprs& accumulators, const Exprs& at) {
        Exprs next;
        for (const Scalar each : kernel.reduction.steps) next.push_back(value(each, accumulators, at));
        return next;
      };
      finish = [&, nowhere](const Exprs& accumulators) {
        return value(kernel.finish, accumulators, nowhere);
      };
    }
    Terms(const Terms&) = delete;

    Expr value(Scalar body, const Exprs& accumulators, const Exprs& at) {
      const auto leaf = [&](Scalar node, const Expr& position) {
        const std::int64_t number = node->value;
        if (node->op == ScalarOp::index && number >= std::int64_t{kMaxTensorRank})
          return Halide::cast(value_type(node->type), at[loops_.size() - 1 - (number - kMaxTensorRank)]);
        if (node->op != ScalarOp::input) return operands.leaf(node, position);
        if (number >= Reduction::kFirstAccumulator)
          return accumulators[number - Reduction::kFirstAccumulator];
        return operands.leaf(node, position, {dims_of(number + 1), at});
      };
      return element_expr(body, leaf, operands.zero());
    }

    std::vector<BufferDim> dims_of(std::int64_t operand) {
      std::vector<BufferDim> dims;
      for (const Reduction::Loop& loop : std::views::reverse(loops_))
        dims.push_back({operands.integer(loop.strides[operand])});
      return dims;
    }

    MapOperands operands;

   private:
    const std::vector<Reduction::Loop>& loops_;
  };

  // Of the widest accumulator or input that is loaded as vectors.
  int lanes() const {
    int widest = 1;
    for (const Scalar part : post_order(reduction.steps)) {
      if (part->op == ScalarOp::input) widest = std::max(widest, bytes_of(part->type));
    }
    return machine.lanes(widest);
  }

  LoweredKernel lower(const std::string& symbol) const {
    if (reduction.kind == Reduction::Kind::scan) return scan(symbol);
    return reduction.kind == Reduction::Kind::along && lanes() > 1 ? interleaved(symbol)
                                                                   : largest_that_fits(symbol);
  }

  // Gathering each lane would be no faster than taking them one by one.
  bool has_vector_columns() const {
    const auto is_gathered = [&](Scalar part) {
      return part->op == ScalarOp::input && part->value < Reduction::kFirstAccumulator &&
             strides[part->value + 1] == kAnyStride;
    };
    return reduction.kind != Reduction::Kind::along &&
           std::ranges::none_of(post_order(reduction.steps), is_gathered);
  }

  // How many of the innermost loops are short enough to write out, as a 3x3 window's are.
  int unrolled_loops() const {
    constexpr int kMostWrittenOut = 9;
    int count = 0;
    std::int64_t steps = 1;
    for (const Reduction::Loop& loop : std::views::reverse(reduction.loops)) {
      if (!loop.extent->is_constant() || loop.extent->value < 1) break;
      steps *= loop.extent->value;
      if (steps > kMostWrittenOut) break;
      ++count;
    }
    return count;
  }

  LoweredKernel ordered(const std::string& symbol, int width, int rows) const {
    Terms terms(*this);
    OrderedReduction algorithm(terms);
    terms.operands.output(algorithm.out);
    schedule_ordered(algorithm, width, rows, rows > 1 ? unrolled_loops() : 0);
    return terms.operands.builder.lower(symbol, machine);
  }

  // The rule's tile, or for a result that is smaller than that, one vector or one element.
  LoweredKernel largest_that_fits(const std::string& symbol) const {
    std::vector<std::pair<int, int>> tiles = {{1, 1}};
    if (has_vector_columns()) tiles.insert(tiles.end(), {{lanes(), 1}, {lanes() * unroll, reduction.rows}});
    tiles.erase(std::unique(tiles.begin(), tiles.end()), tiles.end());
    const auto field = [](Halide::Type type, std::size_t offset) {
      return load_field(type, kKernelArguments, offset);
    };
    const Expr columns = field(Halide::Int(32), offsetof(detail::MapArguments, columns));
    const Expr rows = field(Halide::Int(32), offsetof(detail::MapArguments, rows));
    Statement body;
    for (const auto& [width, height] : tiles)
      body = Statement::when(columns >= width && rows >= height,
                             ordered(symbol, width, height).inlined(field), body);
    return {symbol, {kKernelArguments}, body};
  }

  LoweredKernel interleaved(const std::string& symbol) const {
    Terms terms(*this);
    const Expr zero = terms.operands.zero();
    const auto join = [&](const Expr& a, const Expr& b) {
      return element_expr(
          reduction.joining, [&](Scalar input, const Expr&) { return input->value == 0 ? a : b; }, zero);
    };
    const Halide::Type type = terms.starts[0].type();
    // The least, the most, `and` and `or` are the same however often the start is taken.
    Expr neutral = terms.starts[0];
    const ScalarOp op = reduction.joining->op;
    const auto bits = [&](std::uint64_t value) {
      return Halide::reinterpret(type, Halide::cast(Halide::UInt(type.bits()), Expr(value)));
    };
    if (op == ScalarOp::addf || op == ScalarOp::mulf)
      neutral = hidden(bits(encode_float(op == ScalarOp::addf ? -0.0 : 1.0, reduction.joining->type)), zero);
    if (op == ScalarOp::addi || op == ScalarOp::xori || op == ScalarOp::muli)
      neutral = bits(op == ScalarOp::muli ? 1 : 0);
    InterleavedReduction algorithm(terms, join, neutral, lanes(), unroll);
    terms.operands.output(algorithm.out);
    schedule_interleaved(algorithm);
    return terms.operands.builder.lower(symbol, machine);
  }

  LoweredKernel scan(const std::string& symbol) const {
    Terms terms(*this);
    Scan algorithm(
        terms.x, terms.y, terms.extents[0],
        [&](const Expr& i) { return terms.value(reduction.starts[0], {}, {i}); },
        [&](const Expr& before, const Expr& i) { return terms.step({before}, {i})[0]; });
    terms.operands.output(algorithm.out, {{terms.dims_of(0)[0].stride, terms.extents[0]}});
    schedule_scan(algorithm, has_vector_columns() && strides[0] == 1 ? lanes() : 1);
    return terms.operands.builder.lower(symbol, machine);
  }

  // Equal expressions are one object, so their addresses tell kernels apart.
  std::string name() const {
    Shape parts = concatenate({reduction.starts, reduction.steps, {finish}, reduction.row_strides});
    for (const Reduction::Loop& loop : reduction.loops)
      parts = concatenate({parts, {loop.extent}, loop.strides});
    return fmt::format("reduce_{}_{}_{}_{}x{}_{}", static_cast<int>(reduction.kind),
                       fmt::join(std::vector<const void*>(parts.begin(), parts.end()), "_"),
                       fmt::join(strides, ""), reduction.rows, unroll, machine.isa_name());
  }

  Reduction reduction;
  Scalar finish;
  int unroll;
  Machine machine;
  std::vector<int> strides = {};
};

}  // namespace

KernelRecipe reduction_kernel(const MapStep& step, const Machine& machine) {
  ReductionKernel kernel = {*step.reduction, step.kernel.body, step.kernel.unroll, root_machine(machine)};
  for (const View& operand : step.operands) {
    // Its columns are taken one by one, so any stride does as well, and more steps share the kernel.
    kernel.strides.push_back(
        kernel.reduction.kind == Reduction::Kind::along ? kAnyStride : stride_class(operand.strides.back()));
  }
  return {kernel.name(), kernel.machine,
          [kernel](const std::string& symbol) { return kernel.lower(symbol); }};
}

}  // namespace tilewright::gen
