// Reads the rules of a layout schedule. docs/layouts.md describes the keys.
//
// Each [[copy]], [[fill]] and [[transpose]] rule is a kernel. [[walk]] rules are only data for the runtime.
#pragma once

#include <vector>

#include "contract/move_table.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {

struct TransposeRule {
  detail::TransposeTile tile;
  /// The widest shuffle, or 0 for a whole vector register.
  int vector_bytes;
};

/// A [[walk]] rule, with the conditions that the generator tests. An empty list matches everything.
struct WalkKeys {
  detail::WalkRule rule;
  std::vector<detail::Isa> isas = {};
  std::vector<detail::Cpu> cpus = {};
  int element_bytes = 0;  // 0 for any

  bool applies(detail::Isa isa, int bytes) const;
  bool suits(detail::Cpu cpu) const;
};

std::vector<WalkKeys> read_walk_keys(const Section& schedule);

/// The tuned rules and then the stock ones, for every CPU. `isa` is one that has a layout schedule.
std::vector<WalkKeys> library_walks(const ScheduleFolder& schedules, detail::Isa isa, int element_bytes);

/// A schedule's rules for one element size, in file order. Runs and cells count elements.
struct MoveRules {
  std::vector<int> copies;
  std::vector<int> fills;
  std::vector<TransposeRule> transposes;
  std::vector<WalkKeys> walks;
};

/// Leaves out the kernels that would split an element, and ends the copies and fills with a run of one
/// element, so that every request has a kernel. Throws ScheduleError for a rule that is not valid.
MoveRules read_move_rules(const Section& schedule, int element_bytes);

}  // namespace tilewright::gen
