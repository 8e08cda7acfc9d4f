// Describes a plan for people.
#pragma once

#include "program/lower/plan_writer.h"

namespace tilewright::gen {

// The rewrites that fired, the checks, the buffers, each step's loops and copies, and the workspace.
std::string explain(const LoweredProgram& program, const WrittenPlan& plan, int threads);

// A step in a few words. The first is its kind, by which `bench` groups steps, and then comes its shape.
std::string summary_of(const Step& step, const KnownSize& known);
// Of the matmuls in a step, or 0.
double multiply_adds(const Step& step, const KnownSize& known);

}  // namespace tilewright::gen
