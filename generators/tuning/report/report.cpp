#include "tuning/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tuning/report/changed_keys.h"
#include "tuning/report/plot.h"
#include "tuning/report/text.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

constexpr std::size_t kMostUnreachedRows = 20;
constexpr std::size_t kNoteColumns = 110;

struct Row {
  std::string name;
  std::string before = {};
  std::string after = {};
  std::string speedup = {};
  std::string rate = {};
  std::string of_peak = {};
  std::string tried = {};
  std::string result = {};
  /// Whole lines, which go below it.
  std::string notes = {};
};

std::string time_text(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return seconds >= 0.9995e-6 ? fmt::format("{:.3g} us", seconds * 1e6)
                              : fmt::format("{:.3g} ns", seconds * 1e9);
}

std::string changes_text(const Summary& summary) {
  std::string text;
  std::size_t line_start = 0;
  for (const std::string& change : changed_keys(summary.records.front()->rules, summary.race->rules)) {
    if (text.empty()) {
      text = "    changed: ";
    } else if (text.size() - line_start + change.size() < kNoteColumns) {
      text += "; ";
    } else {
      line_start = text.size();
      text += ";\n             ";
    }
    text += one_line(change);
  }
  return text.empty() ? text : text + "\n";
}

/// Fills in the speed of a call that takes `seconds`. A move has no flops, nor does an older log say any.
void add_rate(const Record& timed, double seconds, Row& row) {
  std::vector<double> flops;
  std::vector<double> threads;
  for (const TimedShape& shape : timed.shapes) {
    flops.push_back(shape.flops);
    threads.push_back(shape.threads);
  }
  if (flops.empty() || std::ranges::min(flops) <= 0) return;
  const double rate = geometric_mean(flops) / seconds;
  row.rate = fmt::format("{:.{}f}", rate / 1e9, rate < 1e9 ? 3 : 1);
  if (timed.peak > 0)
    row.of_peak = fmt::format("{:.0f}%", 100 * rate / (timed.peak * geometric_mean(threads)));
}

Row row_of(const Summary& summary) {
  Row row = {summary.name, "-", "-", "-", "-", "-", "0", summary.verdict()};
  if (summary.records.empty()) return row;
  const double before = median(summary.timed().timings.rival);
  row.before = time_text(before);
  row.after = time_text(before / summary.speedup());
  row.speedup = fmt::format("{:.3f}", summary.speedup());
  add_rate(summary.timed(), before / summary.speedup(), row);
  row.tried = std::to_string(std::ranges::count(summary.records, Record::Kind::trial, &Record::kind));
  const auto failures =
      std::ranges::count_if(summary.records, [](const Record* record) { return !record->failure.empty(); });
  if (failures > 0) row.result += fmt::format("; {} failed, see the log", failures);
  if (summary.is_tuned()) row.notes = changes_text(summary);
  return row;
}

/// One line for each pair of types, with which a job's name begins.
std::string peaks_text(std::span<const Summary> summaries) {
  std::map<std::string, double> peaks;
  for (const Summary& summary : summaries) {
    if (!summary.records.empty() && summary.timed().peak > 0)
      peaks.emplace(summary.name.substr(0, summary.name.find(' ')), summary.timed().peak);
  }
  std::string text;
  for (const auto& [types, peak] : peaks)
    text += fmt::format("The peak for {} is {:.1f} GFLOP/s on each thread.\n", types, peak / 1e9);
  return text;
}

}  // namespace

std::string table_text(const Setup& setup, std::span<const Summary> summaries) {
  const std::size_t unreached =
      std::ranges::count_if(summaries, [](const Summary& summary) { return summary.records.empty(); });
  std::vector<Row> rows = {
      {"", "before", "after", "speedup", "GFLOP/s", "of peak", "tried", "result (99% interval)"}};
  std::vector<double> speedups;
  for (const Summary& summary : summaries) {
    if (!summary.records.empty() || unreached <= kMostUnreachedRows) rows.push_back(row_of(summary));
    if (!summary.records.empty()) speedups.push_back(summary.speedup());
  }
  if (speedups.size() > 1)
    rows.push_back({.name = "geometric mean", .speedup = fmt::format("{:.3f}", geometric_mean(speedups))});
  std::size_t width = 0;
  for (const Row& row : rows) width = std::max(width, row.name.size());
  std::string text = one_line(setup.describe()) + "\n" + peaks_text(summaries);
  for (const Row& row : rows) {
    text += fmt::format("{:{}}  {:>8}  {:>8}  {:>7}  {:>7}  {:>7}  {:>5}  {}", row.name, width, row.before,
                        row.after, row.speedup, row.rate, row.of_peak, row.tried, row.result);
    text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n" + row.notes);
  }
  if (unreached > kMostUnreachedRows)
    text += fmt::format("{} more were not reached: they need a larger budget\n", unreached);
  if (const auto busy = std::ranges::count_if(summaries, &Summary::is_busy); busy > 0)
    text += fmt::format(
        "Other programs were using the CPUs during {} of these searches, so no gain of theirs was written.\n",
        busy);
  return text;
}

std::string report_html(const Setup& setup, std::span<const Summary> summaries, const std::string& next,
                        const std::string& schedule) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/><title>tilewright tune</title></head>
<body style="font-family: sans-serif; margin: 2em">
<h1>Before and after</h1>
<pre>{}</pre>
<h1>What to run next</h1>
<pre>{}</pre>
<h1>The search</h1>
{}<h1>The schedule</h1>
<pre>{}</pre>
</body></html>
)",
                     escaped(table_text(setup, summaries)), escaped(next), plot_svg(summaries),
                     escaped(schedule));
}

std::string progress_line(std::string_view job, double budget, double left, double speedup,
                          std::size_t columns) {
  constexpr int kBar = 20;
  const auto seconds = static_cast<int>(std::ceil(std::max(left, 0.0)));
  const auto done = static_cast<int>(std::clamp(1 - left / budget, 0.0, 1.0) * kBar);
  const std::string line = fmt::format("[{:{}}] {}:{:02} left, best {:.3f}x, {}", std::string(done, '#'),
                                       kBar, seconds / 60, seconds % 60, speedup, one_line(std::string(job)));
  return line.substr(0, columns);
}

}  // namespace tilewright::tuning
