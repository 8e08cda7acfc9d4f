// The direct kernel: a whole matmul of static shape, with its loop over tiles and its epilogue, as one
// kernel.
//
// What it accepts. The step has a DirectWalk, which lower/matmul_choice.cpp gives it if all its sizes and
// strides are constants, its rule takes it as one block and one chain and copies no operand, it needs only a
// few shapes of tile, and its epilogue is short, reads no scalar argument and looks up no table. An
// extension's dot products may have no epilogue. Any other step goes to the runtime's walker
// (runtime/src/matmul/piece_tiles.cpp). So does a call that has several threads, if the product is large
// enough to split.
//
// Why it exists beside the walker. The walker works out blocks and addresses at run time, calls a kernel
// through a pointer for each tile, and then calls another for the epilogue. For a small product, that takes
// longer than the arithmetic. Here every stride and count is a constant, and the epilogue runs on the sums
// while they are in registers. runtime/src/matmul/direct.cpp is the stock library's short way for the same
// reason, but it learns its sizes only when it is called, so it cannot compile them in.
//
// What it shares with the walker. Each tile has the same algorithm, schedule and passes as the walker's tile
// kernels, though it never prefetches, and the epilogue is the same expression. The parts of a tile come from
// contract/cover.h, though a stock rule's rows are shared out more evenly. Each sum adds its products in the
// same order, so both give the same bits. Only the loops over the batch and the tiles, and their addresses,
// are written a second time.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "contract/map_arguments.h"
#include "contract/select.h"
#include "halide/barriers.h"
#include "halide/statement.h"
#include "program/codegen/element_exprs.h"
#include "program/codegen/step_kernels.h"
#include "scheduling/tile_passes.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kN;
using Halide::Expr;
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

// The variables that hold the address of an operand's base, and the parameter for a tensor.
std::string base_name(int operand) { return fmt::format("base{}", operand); }
std::string tensor_name(int tensor) { return fmt::format("tensor{}", tensor); }

// Plain arithmetic raises no flag for the NaN in a tile's padding. A comparison or a conversion does.
bool passes_nan_quietly(Scalar epilogue) {
  using enum ScalarOp;
  constexpr ScalarOp kQuiet[] = {constant, input, addf, subf, mulf, divf, negf};
  return std::ranges::all_of(post_order({&epilogue, 1}),
                             [&](Scalar each) { return std::ranges::count(kQuiet, each->op) != 0; });
}

// The stock algorithm and tile schedule, with constants for strides and the epilogue on the sums' registers.
struct DirectKernel {
  // An operand of a base, with its offset in `data`. An absent one has a base below 0.
  struct Placed {
    int base;
    detail::Operand operand;
  };

  LoweredKernel lower(const std::string& symbol) const {
    std::vector<Statement> nests;
    for (const Band& columns : walk.columns) {
      for (const Band& rows : walk.rows)
        nests.push_back(nest(rows, columns, tile_kernel(symbol, rows.size, columns.size)));
    }
    Statement body = Statement::loop("batch", batch, Statement::sequence(nests));
    for (const int i : identity_dims(operands.size())) {
      if (operands[i].base >= 0) body = Statement::let(base_name(i), base_address(operands[i].base), body);
    }
    std::vector<std::string> parameters = {kKernelArguments};
    for (int i = 0; i < tensors; ++i) parameters.push_back(tensor_name(i));
    return {symbol, parameters, body};
  }

  Expr base_address(int base) const {
    if (tensors > 0 && base >= detail::kFirstTensor) {
      return Halide::reinterpret<std::uint64_t>(
          variable(Halide::Handle(), tensor_name(base - detail::kFirstTensor)));
    }
    return load_field(Halide::UInt(64), kKernelArguments, field(base));
  }

  // The loops over the tiles of one pair of bands.
  Statement nest(const Band& rows, const Band& columns, const LoweredKernel& tile) const {
    const auto counter = [](const char* name) {
      return Halide::cast<int64_t>(variable(Halide::Int(32), name));
    };
    const auto offset = [](const detail::Axis& axis, const Expr& index) {
      return axis.tile == 0
                 ? index * Expr(axis.inner)
                 : index / Expr(axis.tile) * Expr(axis.outer) + index % Expr(axis.tile) * Expr(axis.inner);
    };
    const Expr row = counter("tile_m") * Expr(rows.step) + Expr(rows.first);
    const Expr column = counter("tile_n") * Expr(columns.step) + Expr(columns.first);
    const detail::Operand& lhs = operands[kLhs].operand;
    std::map<std::size_t, Expr> fields = {
        {field(kZero), base_address(detail::kNowhere)},
        {field(kLhsStep), static_cast<int>(detail::depth_strides(lhs.columns, schedule.rule.tile[kK]).step)},
        {field(kLhsRow), static_cast<int>(lhs.rows.inner)}};
    for (const int i : identity_dims(operands.size())) {
      const detail::Operand& of = operands[i].operand;
      Expr elements = counter("batch") * Expr(of.batch_stride);
      if (i != kRhs) elements += offset(of.rows, row);
      if (i != kLhs) elements += offset(of.columns, column);
      const Expr bytes = simplified(elements * size_of(of.type) + Expr(static_cast<int64_t>(of.data)));
      fields[field(i)] = variable(Halide::UInt(64), base_name(i)) + Halide::reinterpret<std::uint64_t>(bytes);
    }
    const Statement body = tile.inlined([&](Halide::Type, std::size_t at) { return fields.at(at); });
    if (schedule.rule.inner_tiles == kN)
      return Statement::loop("tile_m", rows.count, Statement::loop("tile_n", columns.count, body));
    return Statement::loop("tile_n", columns.count, Statement::loop("tile_m", rows.count, body));
  }

  TileShape shape_of(int64_t rows, int64_t columns) const {
    const detail::MatmulRule& rule = schedule.rule;
    TileShape shape = tile_shape(schedule, 0, column_parts(rule, columns)[0].kernel);
    shape.rows = static_cast<int>(rows);
    shape.masked = columns != shape.columns;
    shape.masks_depth = false;
    shape.unroll = schedule.unroll;
    // Only the walker knows what is read next.
    shape.prefetch_lines = 0;
    // A shorter vector needs no mask. Two f32 are not one, but the half of one whose other lanes also
    // multiply.
    const bool is_half_vector = columns == 2 && size_of(rule.sum) == 4;
    if (shape.masked && rule.kind == detail::KernelKind::rows && columns < shape.lanes &&
        std::has_single_bit<std::uint64_t>(columns) && !is_half_vector) {
      shape.columns = shape.lanes = static_cast<int>(columns);
      shape.masked = false;
    }
    return shape;
  }

  LoweredKernel tile_kernel(const std::string& symbol, int64_t rows, int64_t columns) const {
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
    // The pass that reads the lhs by lanes needs these two to be fields.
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
      const Expr first = operands[kStart].base < 0 ? nothing : of_sums(kStart, sum, n, m);
      return shape.masked ? hidden(with_quiet_padding(first, n, constant(columns)), zero) : first;
    };
    const int64_t steps = detail::ceil_div(depth, shape.tile_k);
    MatmulAlgorithm matmul(sum, factors.lhs, factors.rhs, start, shape.tile_k, constant(steps));
    if (epilogue) {
      const auto leaf = [&](Scalar input, const Expr&) {
        const Halide::Type type = value_type(input->type);
        if (input->value != 0)
          return of_sums(kFirstOfEpilogue + static_cast<int>(input->value) - 1, type, matmul.n, matmul.m);
        const Expr sums = Halide::reinterpret(type, matmul.sums(matmul.n, matmul.m));
        if (!shape.masked || !type.is_float() || passes_nan_quietly(epilogue)) return hidden(sums, zero);
        // This mask clears the padding. No compiler knows it, so it hides the sums too, at no further cost.
        const Expr kept = (matmul.n - constant(columns) + Halide::cast<int>(zero)) >> 31;
        return Halide::reinterpret(type, bits_of(sums) & Halide::cast(bits_of(sums).type(), kept));
      };
      matmul.out = Halide::Func("finished");
      matmul.out(matmul.n, matmul.m) = element_expr(epilogue, leaf, zero);
    }
    builder.output(
        matmul.out, field(kResult),
        {{1, constant(columns)}, {constant(operands[kResult].operand.rows.inner), constant(rows)}});
    schedule_tile(matmul, shape, epilogue != nullptr);
    LoweredKernel kernel = builder.lower(symbol, schedule.machine);
    run_tile_passes(kernel, matmul, shape, schedule.machine,
                    {.lhs = factors.lhs_buffer,
                     .rhs = factors.rhs_buffer,
                     .lhs_step = lhs_step,
                     .lhs_row = lhs_row,
                     .steps = steps,
                     .has_epilogue = epilogue != nullptr});
    return kernel;
  }

  std::string name() const {
    const TileShape shape = shape_of(walk.rows[0].size, walk.columns[0].size);
    std::vector<int64_t> numbers = {tensors,
                                    walk.is_always ? 1 : 0,
                                    batch,
                                    depth,
                                    static_cast<int>(shape.kind),
                                    shape.adds_pairs ? 1 : 0,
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

std::optional<KernelRecipe> direct_kernel(const MatmulStep& step, const BufferPlaces* places, int tensors) {
  DirectKernel kernel = {step.rules[0],           *step.direct,     step.batch->value,
                         step.extents[kK]->value, step.finish.body, tensors};
  // An epilogue may use instructions that an extension's check refuses, and only dot products gain from one.
  if (kernel.schedule.rule.kind == detail::KernelKind::rows ||
      kernel.schedule.rule.kind == detail::KernelKind::interleaved) {
    kernel.schedule.machine = root_machine(kernel.schedule.machine);
  } else if (kernel.epilogue && kernel.schedule.machine.is_extension()) {
    return std::nullopt;
  }
  for (const MatmulOperand& operand : step.direct_operands()) {
    DirectKernel::Placed placed = {-1, typical_operand(operand)};
    if (operand.buffer && places) {
      const BufferPlace& place = places->at(operand.buffer);
      if (!place.offset || !operand.offset->is_constant()) return std::nullopt;
      placed.base = place.base;
      placed.operand.data += *place.offset;
    } else if (operand.buffer) {
      placed.base = detail::kNowhere + 1 + static_cast<int>(kernel.operands.size());
      placed.operand.data = 0;
    }
    kernel.operands.push_back(placed);
  }
  return KernelRecipe{kernel.name(), kernel.schedule.machine,
                      [kernel](const std::string& symbol) { return kernel.lower(symbol); }};
}

}  // namespace tilewright::gen
