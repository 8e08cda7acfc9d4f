// What a run comes to: the schedule, a table of before and after, and a plot of the search. All are made from
// the records alone, so a resumed or a merged run reports as any other.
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
};

/// The summaries point into `records`.
std::vector<Summary> summarize(std::span<const Job> jobs, std::span<const Record> records);

/// A schedule file's text without its format, so that it can follow other rules. Throws ScheduleError if it
/// cannot.
std::string rules_of_schedule(std::string text, const std::string& path);

/// The rules that won, and then those of `start`.
std::string schedule_text(const Setup& setup, std::span<const Summary> summaries, const std::string& start);

std::string table_text(const Setup& setup, std::span<const Summary> summaries);
std::string plot_svg(std::span<const Summary> summaries);
/// The table, the plot and the schedule.
std::string report_html(const Setup& setup, std::span<const Summary> summaries, const std::string& schedule);

/// The one line that a terminal shows while a search runs, in `columns` characters.
std::string progress_line(std::string_view job, double budget, double left, double speedup,
                          std::size_t columns);

/// With control characters as spaces, so that it stays inside a comment or a cell.
std::string one_line(std::string text);

}  // namespace tilewright::tuning
