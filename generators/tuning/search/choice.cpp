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
constexpr double kLeastFamilyTrialGain = 0.015;
constexpr double kLeastRaceSpeedup = 1.01;
constexpr double kLeastFamilySpeedup = 1.03;
/// The search is the stricter, so that its winner has room to do worse on shapes that it has not seen.
constexpr double kLeastSearchedSpeedup = 0.96;
constexpr double kLeastHeldOutSpeedup = 0.93;
/// Past this many, the sign test forgives a pair that is a loss.
constexpr int kMostHeldOutPairs = 12;
constexpr double kLeastCpuShare = 0.8;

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

double geometric_mean(const std::vector<double>& values) {
  if (values.size() == 1) return values[0];
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

double speedup(const Timings& timings) {
  return timings.rival.empty() ? 0 : std::exp(median(log_ratios(timings)));
}

Verdict judge_trial(const Timings& timings, bool is_family) {
  const double least_gain = is_family ? kLeastFamilyTrialGain : kLeastTrialGain;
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
  if (gain + 1.5 * error < least_gain) return Verdict::lost;
  if (pairs >= kLeastPairsToWin && gain > std::max(3 * error, least_gain) && wins_sign_test(ratios))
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

bool spares_every_shape(std::span<const TimedShape> shapes, std::span<const double> so_far) {
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].speedup < 1 && shapes[i].speedup * so_far[i] < kLeastSearchedSpeedup) return false;
  }
  return true;
}

const TimedShape& worst_of(std::span<const TimedShape> shapes) {
  return *std::ranges::min_element(shapes, {}, &TimedShape::speedup);
}

bool is_much_slower(const TimedShape& shape) { return shape.speedup < kLeastHeldOutSpeedup; }

bool is_enough_for_family(double speedup) { return speedup >= kLeastFamilySpeedup; }

Verdict judge_held_out(const Timings& timings, std::span<const TimedShape> shapes) {
  const auto pairs = std::ssize(timings.rival);
  if (pairs < kLeastRacePairs / 2) return Verdict::undecided;
  const TimedShape& worst = worst_of(shapes);
  if (worst.speedup < kLeastHeldOutSpeedup * kLeastHeldOutSpeedup) return Verdict::lost;
  if (wins_race(timings) && is_enough_for_family(speedup(timings)) && !is_much_slower(worst))
    return Verdict::won;
  return pairs < kMostHeldOutPairs ? Verdict::undecided : Verdict::lost;
}

bool is_too_busy(const std::vector<double>& cpu_shares) {
  return !cpu_shares.empty() && median(cpu_shares) < kLeastCpuShare;
}

}  // namespace tilewright::tuning
