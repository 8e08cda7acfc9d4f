#include "program/codegen/step_kernels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>

#include "algorithms/matmul.h"
#include "kernels/kernel.h"
#include "matmul/select.h"
#include "plan/map_kernel.h"
#include "program/codegen/element_exprs.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kN;
using detail::MapArguments;
using Halide::Expr;
using Halide::Internal::LoweredFunc;
using Halide::Internal::Stmt;
using std::int64_t;

// Tells bodies apart in a recipe's name. Equal expressions are one object.
std::string name_of_body(Scalar body) { return fmt::format("{}", static_cast<const void*>(body)); }

// The stride along the columns that a kernel is compiled for: 0, 1, or kAnyStride.
constexpr int kAnyStride = 2;
int stride_class(Scalar stride) {
  return stride->is(0) || stride->is(1) ? static_cast<int>(stride->value) : kAnyStride;
}

LoweredFunc lower_map(const std::string& symbol, const Machine& machine, Scalar body,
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
  const bool can_mask = machine.isa >= Isa::avx512 && machine.isa <= Isa::avx512_bf16 && tables.empty() &&
                        std::ranges::count(strides, kAnyStride) == 0;
  if (const int width = machine.lanes(widest) * unroll; width > 1) {
    out.vectorize(x, width, can_mask ? Halide::TailStrategy::Predicate : Halide::TailStrategy::GuardWithIf);
  }
  return builder.lower(symbol, machine);
}

KernelRecipe map_recipe(const MapBody& kernel, const std::vector<int>& strides, const Machine& extended) {
  const Machine machine = base_machine(extended);
  return {fmt::format("map_{}_{}_u{}_{}", name_of_body(kernel.body), fmt::join(strides, ""), kernel.unroll,
                      machine.isa_name()),
          machine, [=](const std::string& symbol) {
            return lower_map(symbol, machine, kernel.body, strides, kernel.unroll);
          }};
}

// The operands of a direct kernel, in the order of a tile's arguments.
enum DirectOperand : int { kLhs, kRhs, kStart, kResult, kFirstOfEpilogue };

// Gives the one-tile kernel inside a direct kernel the addresses that it would have loaded from its argument.
class BindAddresses : public Halide::Internal::IRMutator {
 public:
  explicit BindAddresses(std::vector<Expr> addresses) : addresses_(std::move(addresses)) {}

 private:
  using IRMutator::visit;
  Expr visit(const Halide::Internal::Load* load) override {
    return load->name == "arguments" ? addresses_.at(*Halide::Internal::as_const_int(load->index))
                                     : IRMutator::visit(load);
  }

  std::vector<Expr> addresses_;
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
    std::vector<Expr> addresses;
    for (const int i : identity_dims(operands.size())) {
      const detail::Operand& of = operands[i].operand;
      Expr elements = counter("batch") * Expr(of.batch_stride);
      if (i != kRhs) elements += offset(of.rows, row);
      if (i != kLhs) elements += offset(of.columns, column);
      const Expr bytes =
          Halide::Internal::simplify(elements * size_of(of.type) + Expr(static_cast<int64_t>(of.data)));
      const Expr base = Halide::Internal::Variable::make(Halide::UInt(64), fmt::format("base{}", i));
      addresses.push_back(base + Halide::reinterpret<std::uint64_t>(bytes));
    }
    addresses.push_back(base_address(detail::kNowhere));
    const Stmt body = BindAddresses(addresses).mutate(tile);
    return schedule.rule.inner_tiles == kN ? loop("tile_m", rows.count, loop("tile_n", columns.count, body))
                                           : loop("tile_n", columns.count, loop("tile_m", rows.count, body));
  }

  TileShape shape_of(int64_t rows, int64_t columns) const {
    const detail::MatmulRule& rule = schedule.rule;
    const int number = column_parts(rule, columns)[0].kernel;
    TileShape shape = {.form = rule.form,
                       .rows = static_cast<int>(rows),
                       .columns = rule.columns[number],
                       .tile_k = static_cast<int>(rule.tile[kK]),
                       .lanes = schedule.lanes,
                       .masked = columns != rule.columns[number],
                       .unroll = schedule.unroll,
                       .prefetch_lines = 0,
                       .prefetch_cache = schedule.prefetch_cache};
    // A shorter vector needs no mask.
    if (shape.masked && rule.form == detail::KernelForm::rows && columns < shape.lanes &&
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
    const auto factor = [&](const char* name, int number, const detail::Axis& along_k,
                            const detail::Axis& other) {
      const detail::DepthStrides strides = detail::depth_strides(along_k, shape.tile_k);
      const Halide::ImageParam image =
          builder.input(name, halide_type(operands[number].operand.type), number * sizeof(detail::Address),
                        {{constant(strides.inner)}, {constant(strides.step)}, {constant(other.inner)}});
      return [=](const Expr& k, const Expr& tile, const Expr& index) { return image(k, tile, index); };
    };
    const auto of_sums = [&](int number, Halide::Type type, const Expr& n, const Expr& m) -> Expr {
      const detail::Operand& of = operands[number].operand;
      const Halide::ImageParam image =
          builder.input(fmt::format("operand{}", number), type, number * sizeof(detail::Address),
                        {{1}, {constant(of.rows.inner)}});
      return image(of.columns.inner == 0 ? 0 : n, m);
    };
    const Halide::Type sum = halide_type(schedule.rule.sum);
    const detail::Operand& lhs = operands[kLhs].operand;
    const detail::Operand& rhs = operands[kRhs].operand;
    MatmulAlgorithm matmul(
        sum, factor("lhs", kLhs, lhs.columns, lhs.rows), factor("rhs", kRhs, rhs.rows, rhs.columns),
        [&](const Expr& n, const Expr& m) {
          return operands[kStart].base < 0 ? Halide::cast(sum, 0) : of_sums(kStart, sum, n, m);
        },
        shape.tile_k, constant(detail::ceil_div(depth, shape.tile_k)));
    if (epilogue) {
      const Expr zero = builder.scalar("zero", Halide::UInt(64), operands.size() * sizeof(detail::Address));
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
        matmul.out, kResult * sizeof(detail::Address),
        {{1, constant(columns)}, {constant(operands[kResult].operand.rows.inner), constant(rows)}});
    schedule_tile(matmul, shape);
    return builder.lower(symbol, schedule.machine);
  }

  std::string name() const {
    const TileShape shape = shape_of(walk.rows[0].size, walk.columns[0].size);
    std::vector<int64_t> numbers = {tensors,      batch,          depth,        static_cast<int>(shape.form),
                                    shape.tile_k, schedule.lanes, shape.unroll, schedule.rule.inner_tiles};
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
    return fmt::format("direct_{}_{}_{}", name_of_body(epilogue), fmt::join(numbers, "_"),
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

std::optional<KernelRecipe> direct_kernel(const MatmulStep& step, const BufferPlaces& places, int tensors) {
  DirectKernel kernel = {step.rules[0],           *step.direct,     step.batch->value,
                         step.extents[kK]->value, step.finish.body, tensors};
  // An epilogue may use instructions that an extension's check refuses, and only dot products gain from one.
  if (kernel.schedule.rule.form == detail::KernelForm::rows ||
      kernel.schedule.rule.form == detail::KernelForm::interleaved) {
    kernel.schedule.machine = base_machine(kernel.schedule.machine);
  } else if (kernel.epilogue && base_machine(kernel.schedule.machine).isa != kernel.schedule.machine.isa) {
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
