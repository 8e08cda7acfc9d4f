// A whole matmul of static shape, with its epilogue, as one kernel.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "contract/map_arguments.h"
#include "contract/select.h"
#include "program/codegen/barriers.h"
#include "program/codegen/element_exprs.h"
#include "program/codegen/step_kernels.h"
#include "scheduling/lhs_lanes.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kN;
using Halide::Expr;
using Halide::Internal::LoweredFunc;
using Halide::Internal::Stmt;
using std::int64_t;

// The fields of the one-tile kernels inside a direct kernel: the operands' addresses, and three numbers.
enum DirectField : int {
  kLhs,
  kRhs,
  kStart,
  kResult,
  kFirstOfEpilogue,
  kZero = kFirstOfEpilogue + detail::kMaxMapOperands,
  kLhsStep,
  kLhsRow
};

std::size_t field(int number) { return number * sizeof(detail::Address); }

// Gives such a kernel the values that it would have loaded from its argument.
class BindFields : public Halide::Internal::IRMutator {
 public:
  explicit BindFields(std::map<int, Expr> values) : values_(std::move(values)) {}

 private:
  using IRMutator::visit;
  Expr visit(const Halide::Internal::Load* load) override {
    if (load->name != "arguments") return IRMutator::visit(load);
    return values_.at(
        static_cast<int>(*Halide::Internal::as_const_int(load->index) * load->type.bytes() / field(1)));
  }

  std::map<int, Expr> values_;
};

// The stock algorithm and tile schedule, with constants for strides and the epilogue on the sums' registers.
struct DirectKernel {
  // An operand of a base, with its offset in `data`. An absent one has a base below 0.
  struct Placed {
    int base;
    detail::Operand operand;
  };

  LoweredFunc lower(const std::string& symbol) const {
    std::vector<Stmt> nests;
    LoweredFunc kernel = tile_kernel(symbol, walk.rows[0].size, walk.columns[0].size);
    for (const Band& columns : walk.columns) {
      for (const Band& rows : walk.rows)
        nests.push_back(nest(
            rows, columns, nests.empty() ? kernel.body : tile_kernel(symbol, rows.size, columns.size).body));
    }
    kernel.body = loop("batch", batch, Halide::Internal::Block::make(nests));
    for (const int i : identity_dims(operands.size())) {
      if (operands[i].base >= 0)
        kernel.body = Halide::Internal::LetStmt::make(fmt::format("base{}", i),
                                                      base_address(operands[i].base), kernel.body);
    }
    for (int i = 0; i < tensors; ++i)
      kernel.args.emplace_back(fmt::format("tensor{}", i), Halide::Argument::InputScalar, Halide::Handle(), 0,
                               Halide::ArgumentEstimates());
    return kernel;
  }

  Expr base_address(int base) const {
    if (tensors > 0 && base >= detail::kFirstTensor) {
      return Halide::reinterpret<std::uint64_t>(Halide::Internal::Variable::make(
          Halide::Handle(), fmt::format("tensor{}", base - detail::kFirstTensor)));
    }
    return Halide::Internal::Load::make(Halide::UInt(64), "arguments", base, {}, {},
                                        Halide::Internal::const_true(), {});
  }

  static Stmt loop(const std::string& name, int64_t count, const Stmt& body) {
    using namespace Halide::Internal;
    if (count == 1) return LetStmt::make(name, 0, body);
    return For::make(name, 0, static_cast<int>(count), ForType::Serial, Halide::Partition::Never,
                     Halide::DeviceAPI::None, body);
  }

  Stmt nest(const Band& rows, const Band& columns, const Stmt& tile) const {
    const auto counter = [](const char* name) {
      return Halide::cast<int64_t>(Halide::Internal::Variable::make(Halide::Int(32), name));
    };
    const auto offset = [](const detail::Axis& axis, const Expr& index) {
      return axis.tile == 0
                 ? index * Expr(axis.inner)
                 : index / Expr(axis.tile) * Expr(axis.outer) + index % Expr(axis.tile) * Expr(axis.inner);
    };
    const Expr row = counter("tile_m") * Expr(rows.step) + Expr(rows.first);
    const Expr column = counter("tile_n") * Expr(columns.step) + Expr(columns.first);
    const detail::Operand& lhs = operands[kLhs].operand;
    std::map<int, Expr> fields = {
        {kZero, base_address(detail::kNowhere)},
        {kLhsStep, static_cast<int>(detail::depth_strides(lhs.columns, schedule.rule.tile[kK]).step)},
        {kLhsRow, static_cast<int>(lhs.rows.inner)}};
    for (const int i : identity_dims(operands.size())) {
      const detail::Operand& of = operands[i].operand;
      Expr elements = counter("batch") * Expr(of.batch_stride);
      if (i != kRhs) elements += offset(of.rows, row);
      if (i != kLhs) elements += offset(of.columns, column);
      const Expr bytes =
          Halide::Internal::simplify(elements * size_of(of.type) + Expr(static_cast<int64_t>(of.data)));
      const Expr base = Halide::Internal::Variable::make(Halide::UInt(64), fmt::format("base{}", i));
      fields[i] = base + Halide::reinterpret<std::uint64_t>(bytes);
    }
    const Stmt body = BindFields(fields).mutate(tile);
    return schedule.rule.inner_tiles == kN ? loop("tile_m", rows.count, loop("tile_n", columns.count, body))
                                           : loop("tile_n", columns.count, loop("tile_m", rows.count, body));
  }

  TileShape shape_of(int64_t rows, int64_t columns) const {
    const detail::MatmulRule& rule = schedule.rule;
    TileShape shape = tile_shape(schedule, 0, column_parts(rule, columns)[0].kernel);
    shape.rows = static_cast<int>(rows);
    shape.masked = columns != shape.columns;
    shape.unroll = schedule.unroll;
    // A shorter vector needs no mask.
    if (shape.masked && rule.kind == detail::KernelKind::rows && columns < shape.lanes &&
        std::has_single_bit<std::uint64_t>(columns)) {
      shape.columns = shape.lanes = static_cast<int>(columns);
      shape.masked = false;
    }
    return shape;
  }

  LoweredFunc tile_kernel(const std::string& symbol, int64_t rows, int64_t columns) const {
    KernelBuilder builder;
    const TileShape shape = shape_of(rows, columns);
    const auto constant = [](int64_t stride) { return Expr(static_cast<int>(stride)); };
    const auto of_sums = [&](int number, Halide::Type type, const Expr& n, const Expr& m) -> Expr {
      const detail::Operand& of = operands[number].operand;
      const Halide::ImageParam image = builder.input(fmt::format("operand{}", number), type, field(number),
                                                     {{1}, {constant(of.rows.inner)}});
      return image(of.columns.inner == 0 ? 0 : n, m);
    };
    const Halide::Type sum = halide_type(schedule.rule.sum);
    const detail::Operand& lhs = operands[kLhs].operand;
    const detail::Operand& rhs = operands[kRhs].operand;
    const detail::DepthStrides along_lhs = detail::depth_strides(lhs.columns, shape.tile_k);
    const detail::DepthStrides along_rhs = detail::depth_strides(rhs.rows, shape.tile_k);
    // One scheduling step needs these two to be variables.
    const Expr lhs_step = builder.integer("lhs_step", field(kLhsStep));
    const Expr lhs_row = builder.integer("lhs_row", field(kLhsRow));
    const Expr zero = builder.scalar("zero", Halide::UInt(64), field(kZero));
    const bool is_along_k = shape.kind == detail::KernelKind::along_k;
    const TileFactors factors =
        tile_factors(builder, {lhs.type, rhs.type, schedule.rule.sum}, shape,
                     {constant(along_lhs.inner), lhs_step, lhs_row, constant(along_rhs.step),
                      constant(is_along_k ? rhs.columns.inner : along_rhs.inner)},
                     field(kLhs), field(kRhs));
    // Where the walker stands in for this kernel on more threads, the first product must be added to 0, as
    // there.
    const Expr nothing = walk.is_always ? Halide::cast(sum, 0) : hidden(Halide::cast(sum, 0), zero);
    const auto start = [&](const Expr& n, const Expr& m) {
      return operands[kStart].base < 0 ? nothing : of_sums(kStart, sum, n, m);
    };
    MatmulAlgorithm matmul(sum, factors.lhs, factors.rhs, start, shape.tile_k,
                           constant(detail::ceil_div(depth, shape.tile_k)));
    if (epilogue) {
      const auto leaf = [&](Scalar input, const Expr&) {
        const Halide::Type type = value_type(input->type);
        if (input->value == 0)
          return hidden(Halide::reinterpret(type, matmul.sums(matmul.n, matmul.m)), zero);
        return of_sums(kFirstOfEpilogue + static_cast<int>(input->value) - 1, type, matmul.n, matmul.m);
      };
      matmul.out = Halide::Func("finished");
      matmul.out(matmul.n, matmul.m) = element_expr(epilogue, leaf, zero);
    }
    builder.output(
        matmul.out, field(kResult),
        {{1, constant(columns)}, {constant(operands[kResult].operand.rows.inner), constant(rows)}});
    schedule_tile(matmul, shape);
    return builder.lower(symbol, schedule.machine, [&](const Stmt& body) {
      return read_lhs_by_lanes(is_along_k ? add_lanes_in_halves(body) : body, schedule.machine, shape,
                               lhs_step, lhs_row);
    });
  }

  std::string name() const {
    const TileShape shape = shape_of(walk.rows[0].size, walk.columns[0].size);
    std::vector<int64_t> numbers = {tensors,
                                    walk.is_always ? 1 : 0,
                                    batch,
                                    depth,
                                    static_cast<int>(shape.kind),
                                    shape.tile_k,
                                    schedule.lanes,
                                    shape.unroll,
                                    schedule.rule.inner_tiles};
    for (const std::vector<Band>* bands : {&walk.rows, &walk.columns}) {
      for (const Band& band : *bands)
        numbers.insert(numbers.end(), {band.first, band.size, band.step, band.count});
      numbers.push_back(-1);
    }
    for (const auto& [base, of] : operands) {
      numbers.insert(numbers.end(),
                     {base, static_cast<int64_t>(of.data), static_cast<int>(of.type), of.batch_stride});
      for (const detail::Axis& axis : {of.rows, of.columns})
        numbers.insert(numbers.end(), {axis.inner, axis.tile, axis.outer});
    }
    return fmt::format("direct_{}_{}_{}", fmt::ptr(epilogue), fmt::join(numbers, "_"),
                       schedule.machine.isa_name());
  }

  MatmulSchedule schedule;
  DirectWalk walk;
  int64_t batch;
  int64_t depth;
  Scalar epilogue;
  int tensors;  // that are parameters of their own
  std::vector<Placed> operands = {};
};

}  // namespace

std::optional<KernelRecipe> direct_kernel(const MatmulStep& step, const BufferPlaces& places, int tensors) {
  DirectKernel kernel = {step.rules[0],           *step.direct,     step.batch->value,
                         step.extents[kK]->value, step.finish.body, tensors};
  // An epilogue may use instructions that an extension's check refuses, and only dot products gain from one.
  if (kernel.schedule.rule.kind == detail::KernelKind::rows ||
      kernel.schedule.rule.kind == detail::KernelKind::interleaved) {
    kernel.schedule.machine = root_machine(kernel.schedule.machine);
  } else if (kernel.epilogue && kernel.schedule.machine.is_extension()) {
    return std::nullopt;
  }
  std::vector<MatmulOperand> operands = {step.lhs, step.rhs, step.start};
  operands.insert(operands.end(), step.finish_operands.begin(), step.finish_operands.end());
  if (!kernel.epilogue) operands.push_back(step.out);
  for (const MatmulOperand& operand : operands) {
    const BufferPlace place = operand.buffer ? places.at(operand.buffer) : BufferPlace{-1, 0};
    if (!place.offset) return std::nullopt;
    kernel.operands.push_back({place.base, typical_operand(operand)});
    kernel.operands.back().operand.data += *place.offset;
  }
  return KernelRecipe{kernel.name(), kernel.schedule.machine,
                      [kernel](const std::string& symbol) { return kernel.lower(symbol); }};
}

}  // namespace tilewright::gen
