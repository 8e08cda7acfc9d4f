#include "tuning/report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tuning/report/text.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

constexpr int kPanelWidth = 440;
constexpr int kPanelHeight = 230;

/// A dot for each trial and a line for the best so far, as speed against the start's, and a ring for each
/// race.
std::string panel_svg(const Summary& summary) {
  constexpr double kLeft = 46, kRight = kPanelWidth - 20, kTop = 28, kBottom = kPanelHeight - 36;
  struct Mark {
    double time;
    double speed;
    const Record* record;
  };
  std::vector<Mark> marks;
  std::map<std::string, double> speeds = {{summary.records.front()->signature, 1}};
  double time = 0;
  double top = 1.05;
  for (const Record* record : summary.records) {
    time += record->seconds;
    const double speed = speeds[record->rival] * speedup(record->timings);
    if (record->kind == Record::Kind::start) continue;
    if (record->won && record->kind == Record::Kind::trial) speeds[record->signature] = speed;
    top = std::max(top, speed * 1.03);
    marks.push_back({time, speed, record});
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
  const std::size_t stride = marks.size() / 2000 + 1;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const auto& [at, speed, record] = marks[i];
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

}  // namespace tilewright::tuning
