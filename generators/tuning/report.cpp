#include "tuning/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>

#include "rules/schedule_file.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

using Row = std::array<std::string, 6>;

std::string time_text(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return seconds >= 0.9995e-6 ? fmt::format("{:.3g} us", seconds * 1e6)
                              : fmt::format("{:.3g} ns", seconds * 1e9);
}

std::string interval_text(const Timings& timings) {
  const auto [low, high] = speedup_interval(timings);
  return fmt::format("{:.3f} to {:.3f}", low, high);
}

std::string verdict_of(const Summary& summary) {
  if (summary.is_tuned()) return "tuned (" + interval_text(summary.race->timings) + ")";
  if (summary.race != nullptr && !summary.race->failure.empty())
    return "kept the start: the winner failed in the race";
  if (summary.race != nullptr)
    return "kept the start: the gain is within the noise (" + interval_text(summary.race->timings) + ")";
  const auto last_win = std::ranges::find_if(summary.records.rbegin(), summary.records.rend(), &Record::won);
  if (last_win != summary.records.rend() && (*last_win)->signature != summary.records.front()->signature)
    return "kept the start: no time was left to race the winner";
  return summary.records.size() > 1 ? "kept the start: nothing beat it by more than the noise"
                                    : "kept the start: nothing else was tried";
}

Row row_of(const Summary& summary) {
  if (summary.records.empty())
    return {summary.name, "-", "-", "-", "0", "not reached: it needs a larger budget"};
  const Record* timed =
      summary.race != nullptr && summary.race->failure.empty() ? summary.race : summary.records.front();
  const double before = median(timed->timings.rival);
  const double ratio = summary.is_tuned() ? speedup(timed->timings) : 1;
  const auto trials = std::ranges::count(summary.records, Record::Kind::trial, &Record::kind);
  const auto failures =
      std::ranges::count_if(summary.records, [](const Record* record) { return !record->failure.empty(); });
  return {summary.name,
          time_text(before),
          time_text(before / ratio),
          fmt::format("{:.3f}", ratio),
          std::to_string(trials),
          verdict_of(summary) + (failures > 0 ? fmt::format("; {} failed, see the log", failures) : "")};
}

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text)
    safe += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return safe;
}

constexpr int kPanelWidth = 440;
constexpr int kPanelHeight = 230;

/// A dot for each trial and a line for the best so far, as speed against the start's, and a ring for each
/// race.
std::string panel_svg(const Summary& summary) {
  constexpr double kLeft = 46, kRight = kPanelWidth - 20, kTop = 28, kBottom = kPanelHeight - 36;
  struct Point {
    double time;
    double speed;
    const Record* record;
  };
  std::vector<Point> points;
  std::map<std::string, double> speeds = {{summary.records.front()->signature, 1}};
  double time = 0;
  double top = 1.05;
  for (const Record* record : summary.records) {
    time += record->seconds;
    const double speed = speeds[record->rival] * speedup(record->timings);
    if (record->kind == Record::Kind::start) continue;
    if (record->won && record->kind == Record::Kind::trial) speeds[record->signature] = speed;
    top = std::max(top, speed * 1.03);
    points.push_back({time, speed, record});
  }
  const double bottom = std::min(top * 0.6, 0.9);
  const auto x = [&](double at) { return kLeft + (kRight - kLeft) * at / std::max(time, 1e-9); };
  const auto y = [&](double speed) {
    return kBottom - (kBottom - kTop) * (std::max(speed, bottom) - bottom) / (top - bottom);
  };

  std::string svg =
      fmt::format(R"(<text x="{}" y="16" font-weight="bold">{}</text>)", kLeft, escaped(summary.name));
  const double unit = std::pow(10, std::floor(std::log10((top - bottom) / 2)));
  const double step = unit * ((top - bottom) / unit > 12 ? 5 : (top - bottom) / unit > 6 ? 2 : 1);
  for (auto tick = static_cast<int>(std::ceil(bottom / step)); tick * step <= top; ++tick) {
    svg += fmt::format(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="#ddd"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.3g}</text>)",
        kLeft, y(tick * step), kRight, kLeft - 6, tick * step);
  }
  for (const double part : {0.0, 0.5, 1.0})
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.3g} s</text>)", x(part * time),
                       kBottom + 18, part * time);
  svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#555" stroke-dasharray="4"/>)", kLeft, y(1), kRight);
  std::string best = fmt::format("M{} {:.1f}", kLeft, y(1));
  const std::size_t stride = points.size() / 2000 + 1;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto& [at, speed, record] = points[i];
    const bool is_race = record->kind == Record::Kind::race;
    if (record->won && !is_race) best += fmt::format("H{:.1f}V{:.1f}", x(at), y(speed));
    if (i % stride != 0 && !record->won && !is_race) continue;
    const char* style = is_race                    ? R"(r="5" fill="none" stroke="#000" stroke-width="2")"
                        : !record->failure.empty() ? R"(r="3" fill="#c8553d")"
                        : record->won              ? R"(r="3" fill="#2a7f62")"
                                                   : R"(r="2" fill="#6b8cae" opacity=".5")";
    svg += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" {}><title>{}: {}</title></circle>)"
        "\n",
        x(at), y(speed), style, is_race ? "the race" : escaped(one_line(record->change)),
        record->failure.empty() ? fmt::format("{:.3f}", speed) : escaped(one_line(record->failure)));
  }
  return svg +
         fmt::format(R"(<path d="{}H{}" fill="none" stroke="#2a7f62" stroke-width="2"/>)", best, kRight);
}

}  // namespace

std::string rules_of_schedule(std::string text, const std::string& path) {
  const int format_line = gen::parse_schedule(text, path).place("format").line;
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::istringstream lines(text);
  std::string rules;
  bool is_in_tables = false;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (number == format_line) continue;
    if (line.ends_with('\r')) line.pop_back();
    const char first = line[std::min(line.find_first_not_of(" \t"), line.size())];
    is_in_tables |= first == '[';
    if (!is_in_tables && first != '#' && first != '\0')
      gen::SourcePlace{path, number}.fail(
          "to start a search, a schedule must give each rule a header, such as [[matmul]]");
    rules += line + "\n";
  }
  return rules;
}

std::string one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

std::vector<Summary> summarize(std::span<const Job> jobs, std::span<const Record> records) {
  std::vector<Summary> summaries;
  std::map<std::string, std::size_t> places;
  for (const Job& job : jobs) {
    places.emplace(job.id, summaries.size());
    summaries.push_back({one_line(job.name)});
  }
  for (const Record& record : records) {
    const auto place = places.find(record.job);
    if (place == places.end()) continue;
    Summary& summary = summaries[place->second];
    summary.records.push_back(&record);
    if (record.kind == Record::Kind::race &&
        (!summary.is_tuned() || (record.won && speedup(record.timings) > speedup(summary.race->timings))))
      summary.race = &record;
  }
  return summaries;
}

std::string schedule_text(const Setup& setup, std::span<const Summary> summaries, const std::string& start) {
  std::string text =
      fmt::format("# Tuned on {}.\nformat = {}\n", one_line(setup.describe()), gen::kScheduleFormat);
  for (const Summary& summary : summaries) {
    if (summary.records.empty()) continue;
    text +=
        fmt::format("\n# {}: {}\n", summary.name,
                    summary.is_tuned() ? fmt::format("{:.3f} times as fast", speedup(summary.race->timings))
                                       : verdict_of(summary));
    if (summary.is_tuned()) text += summary.race->rules;
  }
  return start.empty() ? text : text + "\n# The starting schedule.\n" + start;
}

std::string table_text(const Setup& setup, std::span<const Summary> summaries) {
  constexpr std::size_t kMostUnreachedRows = 20;
  const std::size_t unreached =
      std::ranges::count_if(summaries, [](const Summary& summary) { return summary.records.empty(); });
  std::vector<Row> rows = {{"", "before", "after", "speedup", "tried", "result (99% interval)"}};
  double log_sum = 0;
  for (const Summary& summary : summaries) {
    if (!summary.records.empty() || unreached <= kMostUnreachedRows) rows.push_back(row_of(summary));
    if (summary.is_tuned()) log_sum += std::log(speedup(summary.race->timings));
  }
  if (const std::size_t reached = summaries.size() - unreached; reached > 1)
    rows.push_back({"geometric mean", "", "",
                    fmt::format("{:.3f}", std::exp(log_sum / static_cast<double>(reached))), "", ""});
  std::size_t width = 0;
  for (const Row& row : rows) width = std::max(width, row[0].size());
  std::string text = one_line(setup.describe()) + "\n";
  for (const Row& row : rows) {
    text += fmt::format("{:{}}  {:>8}  {:>8}  {:>7}  {:>5}  {}", row[0], width, row[1], row[2], row[3],
                        row[4], row[5]);
    text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n");
  }
  return unreached > kMostUnreachedRows
             ? text + fmt::format("{} more were not reached: they need a larger budget\n", unreached)
             : text;
}

std::string plot_svg(std::span<const Summary> summaries) {
  constexpr int kLegendHeight = 44;
  std::string panels;
  int count = 0;
  for (const Summary& summary : summaries) {
    if (summary.records.empty()) continue;
    panels +=
        fmt::format(R"svg(<g transform="translate({} {})">{}</g>)svg"
                    "\n",
                    count % 2 * kPanelWidth, kLegendHeight + count / 2 * kPanelHeight, panel_svg(summary));
    ++count;
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="16">Speed against the starting schedule, over the search. Dots: candidates (red: failed; the slowest lie on the lower edge).</text>
<text x="10" y="32">Line: the best so far, by its trials. Ring: the race afresh, which decides.</text>
{2}</svg>
)",
      2 * kPanelWidth, kLegendHeight + (count + 1) / 2 * kPanelHeight, panels);
}

std::string report_html(const Setup& setup, std::span<const Summary> summaries, const std::string& schedule) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/><title>tilewright tune</title></head>
<body style="font-family: sans-serif; margin: 2em">
<h1>Before and after</h1>
<pre>{}</pre>
<h1>The search</h1>
{}<h1>The schedule</h1>
<pre>{}</pre>
</body></html>
)",
                     escaped(table_text(setup, summaries)), plot_svg(summaries), escaped(schedule));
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
