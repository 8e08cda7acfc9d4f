// Describes a plan for people.
#pragma once

#include "program/lower/plan_writer.h"

namespace tilewright::gen {

// A word for the kind of step, and then its sizes, as in "matmul 16x384x384".
std::string summary_of(const Step& step, const KnownSize& known);
// Of its matmuls. For a loop, `known` must give the sizes of the first block.
double multiply_adds(const Step& step, const KnownSize& known);

// The rewrites that fired, the checks, the buffers, each step's loops and copies, and the workspace.
std::string explain(const LoweredProgram& program, const WrittenPlan& plan, int threads);

}  // namespace tilewright::gen
