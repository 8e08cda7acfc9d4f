// Describes a plan for people.
#pragma once

#include "program/lower/plan_writer.h"

namespace tilewright::gen {

// The rewrites that fired, the checks, the buffers, each step's loops and copies, and the workspace.
std::string explain(const LoweredProgram& program, const WrittenPlan& plan, int threads);

}  // namespace tilewright::gen
