// What a run tells its user: a table of before and after, as text and in a page, and a line of progress.
#pragma once

#include "tuning/report/summary.h"

namespace tilewright::tuning {

std::string table_text(const Setup& setup, std::span<const Summary> summaries);
/// The table, then the text `next`, the plot and the schedule.
std::string report_html(const Setup& setup, std::span<const Summary> summaries, const std::string& next,
                        const std::string& schedule);

/// The one line that a terminal shows while a search runs, in `columns` characters.
std::string progress_line(std::string_view job, double budget, double left, double speedup,
                          std::size_t columns);

}  // namespace tilewright::tuning
