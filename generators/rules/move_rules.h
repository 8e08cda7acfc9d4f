// Reads the rules of a layout schedule. The tables of their keys are in move_keys.cpp.
//
// Each [[copy]], [[fill]] and [[transpose]] rule is a kernel. [[walk]] rules are only data for the runtime.
#pragma once

#include <vector>

#include "contract/move_table.h"
#include "rules/move_keys.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {

struct TransposeRule {
  detail::TransposeTile tile;
  /// The widest shuffle, or 0 for a whole vector register.
  int vector_bytes;
};

struct OddRule {
  detail::OddTile tile;
  /// The widest load or store of an odd cell, or 0 for a whole vector register.
  int vector_bytes = 0;
};

/// The tuned rules and then the stock ones, for every CPU. `isa` is one that has a layout schedule.
std::vector<WalkKeys> library_walks(const ScheduleFolder& schedules, detail::Isa isa, int element_bytes);

/// Each list is in file order. Runs and cells count elements.
struct CopyRules {
  std::vector<int> copies;
  std::vector<TransposeRule> transposes;
  std::vector<OddRule> odd_tiles;
};

/// A schedule's rules for one element size.
struct MoveRules : CopyRules {
  std::vector<int> fills;
  CopyRules streamed;  // those that get a second kernel, which streams
  std::vector<WalkKeys> walks;
};

/// Leaves out the kernels that would split an element, and ends the copies and fills with a run of one
/// element, so that every request has a kernel. Throws ScheduleError for a rule that is not valid.
MoveRules read_move_rules(const Section& schedule, int element_bytes);

}  // namespace tilewright::gen
