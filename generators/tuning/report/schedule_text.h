// The schedule file that a run writes.
#pragma once

#include "tuning/report/summary.h"

namespace tilewright::tuning {

/// A schedule file's text without its format, so that it can follow other rules. Throws ScheduleError if it
/// cannot.
std::string rules_of_schedule(std::string text, const std::string& path);

/// The rules that won, and then those of `start`.
///
/// A rule for fewer shapes goes before one for more, which might hide it. The families of --machine never
/// overlap, so they are put in the order that costs least: a call spends a little on each rule that it passes
/// over, and the quickest calls notice that most.
std::string schedule_text(const Setup& setup, std::span<const Summary> summaries, const std::string& start);

}  // namespace tilewright::tuning
