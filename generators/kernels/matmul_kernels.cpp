#include "kernels/matmul_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "contract/matmul_arguments.h"
#include "halide/kernel_builder.h"
#include "kernels/stage_kernels.h"
#include "scheduling/tile_passes.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;
using detail::TileArguments;
using Halide::Expr;

/// Two bf16 of adjacent k are one word, and a shift or a mask makes either of them an f32.
MatmulAlgorithm::Input bf16_pairs(const Halide::ImageParam& words, const Expr& step) {
  return [=](const Expr& k, const Expr& tile, const Expr& n) {
    const Expr word = words(n + tile * (step / 2));
    return Halide::reinterpret<float>(Halide::select(k == 0, word << 16, word & Expr(0xffff0000U)));
  };
}

/// Halide finds its bf16 dot product only behind its own cast.
MatmulAlgorithm::Input elements_of(const Halide::ImageParam& image, const TileShape& shape) {
  const Halide::Type type = (shape.kind == KernelKind::dot || shape.dot_group > 1) && image.type().is_bfloat()
                                ? Halide::Float(32)
                                : image.type();
  return [=](const Expr& k, const Expr& tile, const Expr& index) {
    return Halide::cast(type, image(k, tile, index));
  };
}

LoweredKernel lower_tile(const std::string& symbol, const Machine& machine, const MatmulTypes& types,
                         const TileShape& shape) {
  KernelBuilder builder;
#define TILEWRIGHT_FIELD(name) const Expr name = builder.integer(#name, offsetof(TileArguments, name))
  TILEWRIGHT_FIELD(prefetch_step);
  TILEWRIGHT_FIELD(steps);
  TILEWRIGHT_FIELD(columns);
  TILEWRIGHT_FIELD(lhs_row);
  TILEWRIGHT_FIELD(lhs_step);
  TILEWRIGHT_FIELD(lhs_inner);
  TILEWRIGHT_FIELD(rhs_step);
  TILEWRIGHT_FIELD(rhs_inner);
  TILEWRIGHT_FIELD(start_row);
  TILEWRIGHT_FIELD(sums_row);
  TILEWRIGHT_FIELD(copy_step);
  TILEWRIGHT_FIELD(addend_row);
#undef TILEWRIGHT_FIELD
  const Expr copy = builder.scalar("copy_address", Halide::UInt(64), offsetof(TileArguments, copy));
  const Expr prefetch = builder.scalar("prefetch", Halide::UInt(64), offsetof(TileArguments, prefetch));

  const TileFactors factors =
      tile_factors(builder, types, shape, {lhs_inner, lhs_step, lhs_row, rhs_step, rhs_inner},
                   offsetof(TileArguments, lhs), offsetof(TileArguments, rhs));
  const Halide::Type sum = halide_type(types.sum);
  const Halide::ImageParam start =
      builder.input("start", sum, offsetof(TileArguments, start), {{1}, {start_row}});

  std::optional<MatmulAlgorithm::Addend> addend;
  if (sum.is_float()) {
    constexpr std::size_t kOffset = offsetof(TileArguments, addend);
    const Halide::ImageParam image = builder.input("addend", sum, kOffset, {{1}, {addend_row}});
    addend = {[=](const Expr& n, const Expr& m) { return image(n, m); },
              builder.scalar("addend_address", Halide::UInt(64), kOffset) != 0};
  }

  const int whole = shape.columns - shape.lanes;
  const Expr width =
      shape.masked ? whole + Halide::clamp(columns - whole, 1, shape.lanes) : Expr(shape.columns);
  const auto first_sum = [&](const Expr& n, const Expr& m) {
    return shape.masked ? with_quiet_padding(start(n, m), n, width) : start(n, m);
  };
  MatmulAlgorithm matmul(sum, factors.lhs, factors.rhs, first_sum, shape.tile_k, steps, addend);
  builder.output(matmul.out, offsetof(TileArguments, sums), {{1, width}, {sums_row, shape.rows}});
  schedule_tile(matmul, shape);
  LoweredKernel kernel = builder.lower(symbol, machine);
  run_tile_passes(kernel, matmul, shape, machine,
                  {.lhs = factors.lhs_buffer,
                   .rhs = factors.rhs_buffer,
                   .lhs_step = lhs_step,
                   .lhs_row = lhs_row,
                   .prefetch = prefetch,
                   .prefetch_step = prefetch_step,
                   .rhs_step = rhs_step,
                   .copy = copy,
                   .copy_step = copy_step});
  return kernel;
}

/// As in matmul_u8xi8_i32_6x64x4_dot_v16_masked_u2_p1l2_avx512_vnni.
std::string tile_name(const Machine& machine, const MatmulTypes& types, const TileShape& shape) {
  constexpr const char* kKinds[] = {"rows", "interleaved", "dot", "along_k"};
  return fmt::format(
      "matmul_{}x{}_{}_{}x{}x{}_{}_v{}{}_u{}{}_{}", name_of(types.lhs), name_of(types.rhs),
      name_of(types.sum), shape.rows, shape.columns, shape.tile_k, kKinds[static_cast<int>(shape.kind)],
      shape.lanes,
      shape.masked       ? "_masked"
      : shape.copies_rhs ? "_copying"
                         : "",
      shape.unroll,
      shape.prefetch_lines > 0 ? fmt::format("_p{}l{}", shape.prefetch_lines, shape.prefetch_cache) : "",
      machine.isa_name());
}

}  // namespace

TileShape tile_shape(const MatmulSchedule& schedule, int r, int c) {
  const detail::MatmulRule& rule = schedule.rule;
  const bool masked = rule.least_columns[c] != rule.columns[c];
  return {.kind = rule.kind,
          .rows = rule.rows[r],
          .columns = rule.columns[c],
          .tile_k = static_cast<int>(rule.tile[detail::kK]),
          .lanes = schedule.lanes,
          .dot_group = schedule.dot_group,
          .masked = masked,
          // Kernels for narrow edges are too rare to be worth the size of unrolling, or of one for each rule.
          .unroll = c == 0 ? schedule.unroll : 1,
          .prefetch_lines = masked ? std::min<int>(rule.prefetch_lines, 1) : rule.prefetch_lines,
          .prefetch_cache = schedule.prefetch_cache};
}

TileFactors tile_factors(KernelBuilder& builder, const MatmulTypes& types, const TileShape& shape,
                         const FactorStrides& strides, std::size_t lhs_offset, std::size_t rhs_offset) {
  const auto& [lhs_inner, lhs_step, lhs_row, rhs_step, rhs_inner] = strides;
  const bool adjacent_lhs = shape.kind == KernelKind::dot || shape.kind == KernelKind::along_k;
  const Halide::ImageParam lhs = builder.input("lhs", halide_type(types.lhs), lhs_offset,
                                               {{adjacent_lhs ? 1 : lhs_inner}, {lhs_step}, {lhs_row}});
  const Expr rhs_k = shape.kind == KernelKind::rows ? rhs_inner : 1;
  const Expr rhs_n = shape.kind == KernelKind::rows      ? 1
                     : shape.kind == KernelKind::along_k ? rhs_inner
                                                         : shape.tile_k;
  const bool in_words =
      shape.kind == KernelKind::interleaved && types.rhs == ElementType::bf16 && shape.tile_k == 2;
  const Halide::ImageParam rhs =
      in_words ? builder.input("rhs", Halide::UInt(32), rhs_offset, {{1}})
               : builder.input("rhs", halide_type(types.rhs), rhs_offset, {{rhs_k}, {rhs_step}, {rhs_n}});
  return {elements_of(lhs, shape), in_words ? bf16_pairs(rhs, rhs_step) : elements_of(rhs, shape), lhs, rhs};
}

std::vector<KernelRecipe> rule_kernels(const MatmulSchedule& schedule) {
  const detail::MatmulRule& rule = schedule.rule;
  const MatmulTypes types = {rule.kernel_lhs, schedule.types.rhs, rule.sum};
  // Only dot products gain from an extension, and other kernels are shared with the machine below it.
  const Machine machine = rule.kind == KernelKind::dot || rule.kind == KernelKind::along_k
                              ? schedule.machine
                              : root_machine(schedule.machine);
  const auto recipe = [&](const TileShape& shape) {
    return KernelRecipe{tile_name(machine, types, shape), machine,
                        [=](const std::string& symbol) { return lower_tile(symbol, machine, types, shape); }};
  };
  std::vector<KernelRecipe> kernels;
  for (int r = 0; r < rule.row_sizes; ++r) {
    for (int c = 0; c < rule.column_sizes; ++c) kernels.push_back(recipe(tile_shape(schedule, r, c)));
  }
  for (const KernelRecipe& helper : helper_kernels(schedule)) kernels.push_back(helper);
  if (rule.fuses_copy) {
    TileShape shape = tile_shape(schedule, 0, 0);
    shape.copies_rhs = true;
    shape.unroll = 1;
    kernels[rule.helper(detail::kCopyRhs)] = recipe(shape);
  }
  return kernels;
}

}  // namespace tilewright::gen
