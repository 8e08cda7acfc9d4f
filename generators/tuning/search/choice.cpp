#include "tuning/search/choice.h"

#include <algorithm>
#include <cmath>

namespace tilewright::tuning {
namespace {

/// A false win sends the search the wrong way, and wins are rare, so they may take their time.
constexpr int kLeastPairsToWin = 10;
constexpr int kMostTrialPairs = 20;
/// The spread of a pair's ratio that is assumed until the samples show their own.
constexpr double kAssumedNoise = 0.04;
constexpr double kLeastTrialGain = 0.007;
constexpr double kLeastRaceSpeedup = 1.01;

std::vector<double> log_ratios(const Timings& timings) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < timings.rival.size(); ++i)
    ratios.push_back(std::log(timings.rival[i] / timings.candidate[i]));
  return ratios;
}

/// Whether so many pairs are gains that chance would give as many less than once in fifty times.
bool wins_sign_test(const std::vector<double>& ratios) {
  const auto gains =
      static_cast<double>(std::ranges::count_if(ratios, [](double ratio) { return ratio > 0; }));
  const auto pairs = static_cast<double>(ratios.size());
  return 2 * gains - 1 - pairs > 2.05 * std::sqrt(pairs);
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double speedup(const Timings& timings) {
  return timings.rival.empty() ? 0 : std::exp(median(log_ratios(timings)));
}

Verdict judge_trial(const Timings& timings) {
  const std::vector<double> ratios = log_ratios(timings);
  const auto pairs = static_cast<double>(ratios.size());
  if (ratios.empty()) return Verdict::undecided;
  const double gain = median(ratios);
  // One sample may have been interrupted, so it takes a great loss to end a trial there.
  if (pairs == 1) return gain < std::log(0.5) ? Verdict::lost : Verdict::undecided;
  if (pairs >= 4 && std::ranges::min(ratios) > std::log(1.15)) return Verdict::won;

  std::vector<double> deviations;
  for (const double ratio : ratios) deviations.push_back(std::abs(ratio - gain));
  const double seen = 1.48 * median(deviations);  // as a standard deviation
  const double noise = std::sqrt((kAssumedNoise * kAssumedNoise / pairs + (pairs - 1) * seen * seen) / pairs);
  const double error = 1.25 * noise / std::sqrt(pairs);  // of a median
  if (gain + 1.5 * error < kLeastTrialGain) return Verdict::lost;
  if (pairs >= kLeastPairsToWin && gain > std::max(3 * error, kLeastTrialGain) && wins_sign_test(ratios))
    return Verdict::won;
  return pairs < kMostTrialPairs ? Verdict::undecided : Verdict::lost;
}

Interval speedup_interval(const Timings& timings) {
  std::vector<double> ratios = log_ratios(timings);
  std::ranges::sort(ratios);
  // The ratios below the true median are as many as the heads of a fair coin.
  const auto count = static_cast<double>(ratios.size());
  double chance = std::pow(0.5, count);
  double tail = chance;
  int outside = -1;
  while (tail <= 0.005) {
    ++outside;
    chance *= (count - outside) / (outside + 1);
    tail += chance;
  }
  if (outside < 0) return {0, INFINITY};
  return {std::exp(ratios[outside]), std::exp(ratios.rbegin()[outside])};
}

bool wins_race(const Timings& timings) {
  return speedup_interval(timings).low > 1 && speedup(timings) >= kLeastRaceSpeedup;
}

}  // namespace tilewright::tuning
