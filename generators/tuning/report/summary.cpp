#include "tuning/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "tuning/report/text.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

std::string verdict_of_race(const Record& race) {
  if (!race.failure.empty()) return "kept the start: the winner failed in the race";
  const auto [low, high] = speedup_interval(race.timings);
  const std::string interval = fmt::format("({:.3f} to {:.3f})", low, high);
  const bool is_family = race.members > 1 && !race.shapes.empty();
  if (!is_family) return (race.won ? "tuned " : "kept the start: the gain is within the noise ") + interval;
  const TimedShape& worst = worst_of(race.shapes);
  if (race.won)
    return fmt::format("tuned {}; {:.2f} on the worst held-out shape{}", interval, worst.speedup,
                       race.change.empty() ? "" : "; only for " + one_line(race.change));
  if (!is_much_slower(worst)) return "kept the start: too little gain on the held-out shapes " + interval;
  return fmt::format("kept the start: {:.2f} on {}, on {} thread{}", worst.speedup, one_line(worst.name),
                     worst.threads, worst.threads == 1 ? "" : "s");
}

}  // namespace

bool Summary::is_busy() const {
  const auto newest_first = std::views::reverse(records);
  const auto checked =
      std::ranges::find_if(newest_first, [](const Record* each) { return !each->cpu_shares.empty(); });
  return !is_tuned() && checked != newest_first.end() && is_too_busy((*checked)->cpu_shares);
}

const Record& Summary::timed() const {
  if (race != nullptr && race->failure.empty()) return *race;
  const auto start = std::ranges::find(records.rbegin(), records.rend(), Record::Kind::start, &Record::kind);
  return start != records.rend() ? **start : *records.front();
}

double Summary::speedup() const { return is_tuned() ? tuning::speedup(race->timings) : 1; }

std::string Summary::verdict() const {
  if (records.empty()) return "not reached: it needs a larger budget";
  if (is_busy()) return "kept the start: the machine was too busy to trust";
  if (race != nullptr) return verdict_of_race(*race);
  const auto last_win = std::ranges::find_if(records.rbegin(), records.rend(), &Record::won);
  if (last_win != records.rend() && (*last_win)->signature != records.front()->signature)
    return records.front()->members > 1 ? "kept the start: too little gain, or no time left to check it"
                                        : "kept the start: no time was left to race the winner";
  return records.size() > 1 ? "kept the start: nothing beat it by more than the noise"
                            : "kept the start: nothing else was tried";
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
    if (record.kind == Record::Kind::start && summary.is_busy()) summary = {summary.name};
    summary.records.push_back(&record);
    if (record.kind == Record::Kind::race &&
        (!summary.is_tuned() || (record.won && speedup(record.timings) > summary.speedup())))
      summary.race = &record;
  }
  return summaries;
}

}  // namespace tilewright::tuning
