// Decides between two schedules from their timings. Nothing here reads a clock.
//
// A machine's speed drifts, so only the ratio within a pair of samples counts, and the median of those ratios
// is the speedup. A trial is quick and may err; the race at the end is what a user can rely on.
#pragma once

#include "tuning/search/record.h"

namespace tilewright::tuning {

double median(std::vector<double> values);

/// The rival's time over the candidate's; 0 with no samples.
double speedup(const Timings& timings);

enum class Verdict : std::uint8_t { undecided, won, lost };

/// To be asked after each pair. It drops a clear loser at once, and is never undecided for long.
Verdict judge_trial(const Timings& timings);

inline constexpr int kLeastRacePairs = 8;

struct Interval {
  double low;
  double high;
};

/// Holds the true speedup with 99% confidence, whatever the noise is like. With fewer than kLeastRacePairs
/// pairs it is unbounded.
Interval speedup_interval(const Timings& timings);

/// Whether the gain is beyond the noise, and large enough to be worth a rule.
bool wins_race(const Timings& timings);

}  // namespace tilewright::tuning
