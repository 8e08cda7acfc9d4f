// What each job came to. A report is made from the records alone, so a resumed or a merged run reports as any
// other.
#pragma once

#include <span>

#include "tuning/search/session.h"

namespace tilewright::tuning {

/// One job's records.
struct Summary {
  std::string name;
  std::vector<const Record*> records = {};
  /// The race that was won by the most; failing that, the last that was run; or null.
  const Record* race = nullptr;

  bool is_tuned() const { return race != nullptr && race->won; }
  /// Whether it is not tuned, and the machine was too busy when that was last checked.
  bool is_busy() const;
  /// The record whose times stand for the job: its race, or else its start. There must be records.
  const Record& timed() const;
  /// Of the rules that are written, over the start.
  double speedup() const;
  /// Says whether it is tuned, and why not.
  std::string verdict() const;
};

/// The summaries point into `records`. They leave out a search on a busy machine that was later done again.
std::vector<Summary> summarize(std::span<const Job> jobs, std::span<const Record> records);

}  // namespace tilewright::tuning
