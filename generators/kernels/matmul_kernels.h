// The kernels that matmul rules need. Listing them is cheap; each is lowered only when asked.
#pragma once

#include <Halide.h>

#include <functional>
#include <string>
#include <vector>

#include "halide/kernel_builder.h"
#include "rules/matmul_rules.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {

struct KernelRecipe {
  /// Says all that shapes the code, so recipes with one name are one kernel. Empty where none is needed.
  std::string name;
  /// The instruction set that it must be compiled for.
  Machine machine;
  std::function<LoweredKernel(const std::string& symbol)> lower;
  /// The names of kernels that do all that it does, and can repeat as well. The best is last.
  std::vector<std::string> stand_ins = {};
};

/// The list that a rule's first_kernel points to: its tile kernels, and then one place for each Helper.
std::vector<KernelRecipe> rule_kernels(const MatmulSchedule& schedule);

// The parts of a tile kernel that others share: a compiled program's of static shape, and those for
// block-quantized weights.

KernelRecipe tile_recipe(const Machine& machine, const MatmulTypes& types, const TileShape& shape);

/// As in matmul_u8xi8_i32_6x64x4_dot_v16_masked_u2_p1l2_avx512_vnni.
std::string tile_name(const Machine& machine, const MatmulTypes& types, const TileShape& shape);

/// The kernel that does as many tiles as TileArguments asks for, from the kernel for one.
/// `adjust` may change what it takes the call's fields to be in each turn.
using AdjustField = std::function<Halide::Expr(const LoweredKernel::FieldValues& given,
                                               const Halide::Expr& turn, Halide::Type, std::size_t offset)>;
LoweredKernel repeating(const LoweredKernel& tile, const AdjustField& adjust = {});

/// Of the kernel for the rule's rows[r] and columns[c].
TileShape tile_shape(const MatmulSchedule& schedule, int r, int c);

/// As in TileArguments.
struct FactorStrides {
  Halide::Expr lhs_inner, lhs_step, lhs_row, rhs_step, rhs_inner, rhs_panel = {};
};

struct TileFactors {
  MatmulAlgorithm::Input lhs;
  MatmulAlgorithm::Input rhs;
  Halide::ImageParam lhs_buffer;
  Halide::ImageParam rhs_buffer;
};

/// Declares the lhs and the rhs, whose addresses are at those offsets in the kernel's arguments.
TileFactors tile_factors(KernelBuilder& builder, const MatmulTypes& types, const TileShape& shape,
                         const FactorStrides& strides, std::size_t lhs_offset, std::size_t rhs_offset);

}  // namespace tilewright::gen
