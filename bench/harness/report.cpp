#include "harness/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "harness/machine.h"

namespace tilewright::bench {
namespace {

constexpr int kCaseWidth = 30;

int width_of(const std::string& column) { return std::max(static_cast<int>(column.size()), 8) + 2; }

double rate(const Row& row, const Timing& timing) { return row.work / timing.seconds / 1e9; }

using RatioOf = std::function<std::optional<double>(const Row&)>;

Summary summary_of(const Report& report, const std::string& label, const RatioOf& ratio_of) {
  Summary summary{label};
  double logarithms = 0;
  std::vector<double> ratios;
  for (const Row& row : report.rows) {
    const std::optional<double> ratio = ratio_of(row);
    if (!ratio) continue;
    logarithms += std::log(*ratio);
    ratios.push_back(*ratio);
    if (++summary.cases == 1 || *ratio < summary.worst) {
      summary.worst = *ratio;
      summary.worst_case = row.group + " " + row.name;
    }
  }
  summary.mean = std::exp(logarithms / std::max(summary.cases, 1));
  std::ranges::sort(ratios);
  if (!ratios.empty()) summary.fifth_percentile = ratios[ratios.size() / 20];
  return summary;
}

}  // namespace

std::vector<Summary> summarize(const Report& report) {
  const auto to_fastest = [](const Row& row) { return row.ratio_to(row.fastest(Role::peer)); };
  std::vector<Summary> summaries;
  const auto add_with_and_without_limits = [&](const std::string& label, const RatioOf& ratio_of) {
    const Summary all = summary_of(report, label, ratio_of);
    Summary rest = summary_of(report, label + ", under the limit", [&](const Row& row) {
      return row.is_at_limit() ? std::nullopt : ratio_of(row);
    });
    rest.cases_at_limit = all.cases - rest.cases;
    summaries.push_back(all);
    if (rest.cases_at_limit > 0) summaries.push_back(rest);
  };
  add_with_and_without_limits("the fastest peer", to_fastest);
  std::vector<std::string> groups;
  for (const Row& row : report.rows) {
    if (std::ranges::count(groups, row.group) == 0) groups.push_back(row.group);
  }
  if (groups.size() == 1) groups.clear();
  for (const std::string& group : groups) {
    add_with_and_without_limits(
        "  on " + group, [&](const Row& row) { return row.group == group ? to_fastest(row) : std::nullopt; });
  }
  for (const std::string& column : report.columns) {
    if (column == report.suite.columns.front()) continue;
    summaries.push_back(
        summary_of(report, column, [&](const Row& row) { return row.ratio_to(row.column(column)); }));
  }
  std::erase_if(summaries, [](const Summary& summary) { return summary.cases == 0; });
  return summaries;
}

void print_heading(const Report& report) {
  const Conditions& conditions = report.conditions;
  fmt::print("\n== {}: {}; {} thread{}{}\n", report.suite.name, report.suite.title, conditions.threads,
             conditions.threads == 1 ? "" : "s", conditions.cap.empty() ? "" : "; capped: " + conditions.cap);
  fmt::print("{}; median of {} turns\n", cpu_name(), report.turn_taking.turns);
  for (const Library& library : report.libraries)
    fmt::print("  {:<11} {}\n", library.name, library.description);
  fmt::print("{:<{}}", report.suite.unit, kCaseWidth);
  for (const std::string& column : report.columns) fmt::print("{:>{}}", column, width_of(column));
  fmt::print("{:>7}{}  fastest peer\n", "ratio", report.peak > 0 ? "  of peak" : "");
}

void print_row(const Report& report, const Row& row) {
  fmt::print("{:<{}}", fmt::format("{:<11} {}", row.group, row.name), kCaseWidth);
  for (const std::string& column : report.columns) {
    const Timing* timing = row.column(column);
    const std::string cell =
        timing == nullptr ? "-"
                          : fmt::format("{}{:.1f}", timing->correct ? "" : "wrong ", rate(row, *timing));
    fmt::print(" {:>{}}", cell, width_of(column) - 1);
  }
  const Timing* peer = row.fastest(Role::peer);
  const std::optional<double> ratio = row.ratio_to(peer);
  fmt::print("{:>7}", ratio ? fmt::format("{:.2f}", *ratio) : "-");
  if (report.peak > 0) {
    const Timing* ours = row.fastest(Role::ours);
    fmt::print("{:>9}", ours != nullptr ? fmt::format("{:.2f}", rate(row, *ours) / report.peak) : "-");
  }
  if (peer != nullptr) fmt::print("  {} {}", peer->name, peer->kernel);
  if (const std::optional<double> share = row.ratio_to(row.fastest(Role::limit)))
    fmt::print("  ({:.2f} of the limit)", *share);
  fmt::print("\n");
  std::fflush(stdout);
}

void print_summary(const Report& report) {
  if (report.peak > 0)
    fmt::print("Measured peak of the instruction: {:.1f} {}\n", report.peak, report.suite.unit);
  for (const Summary& summary : summarize(report)) {
    const std::string label = summary.cases_at_limit > 0
                                  ? fmt::format("    without {} at the limit", summary.cases_at_limit)
                                  : (summary.label.starts_with(' ') ? "" : "Ratio to ") + summary.label;
    fmt::print("{:<30} geometric mean {:5.2f} over {:3}; 95% at {:5.2f} or more; worst {:5.2f} at {}\n",
               label, summary.mean, summary.cases, summary.fifth_percentile, summary.worst,
               summary.worst_case);
  }
  const auto largest = std::ranges::max_element(report.rows, {}, &Row::workspace_bytes);
  if (largest != report.rows.end() && largest->workspace_bytes > 0) {
    fmt::print("Largest workspace for a thread: {} bytes, at {}\n", largest->workspace_bytes, largest->name);
  }
}

}  // namespace tilewright::bench
