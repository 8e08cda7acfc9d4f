// A scheduling step for Arm, whose multiply-adds can take one operand from a lane of a register.
//
// Broadcasting each lhs element as it is loaded would take a vector pipe that a multiply-add could use. Where
// a row's steps are adjacent, one load serves all those that are unrolled. Where a step's rows are adjacent,
// as in a packed or transposed lhs, one load serves several rows.
#pragma once

#include "rules/targets.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {

/// Gives a lowered tile kernel a path for each of those cases, if the machine and the shape gain from it.
/// `lhs_step` and `lhs_row` are the variables that hold those strides.
Halide::Internal::Stmt read_lhs_by_lanes(const Halide::Internal::Stmt& body, const Machine& machine,
                                         const TileShape& shape, const Halide::Expr& lhs_step,
                                         const Halide::Expr& lhs_row);

}  // namespace tilewright::gen
