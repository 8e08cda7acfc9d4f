// Decides between two schedules from their timings. Nothing here reads a clock.
//
// A machine's speed drifts, so only the ratio within a pair of samples counts, and the median of those ratios
// is the speedup. A trial is quick and may err; the race at the end is what a user can rely on.
#pragma once

#include <span>

#include "tuning/search/record.h"

namespace tilewright::tuning {

double median(std::vector<double> values);
double geometric_mean(const std::vector<double>& values);

/// The rival's time over the candidate's; 0 with no samples.
double speedup(const Timings& timings);

enum class Verdict : std::uint8_t { undecided, won, lost };

/// To be asked after each pair. It drops a clear loser at once, and is never undecided for long.
/// A family asks for a larger gain, and so is quicker to drop a candidate that ties.
Verdict judge_trial(const Timings& timings, bool is_family = false);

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

// A family's rule is timed on several shapes, and a gain on most must not hide a loss on one.

/// Whether a candidate leaves none of the searched shapes slower than at the start, by more than a little.
/// `so_far` has the rival's speedups over the start.
bool spares_every_shape(std::span<const TimedShape> shapes, std::span<const double> so_far);

/// The shape that gains least. There must be one.
const TimedShape& worst_of(std::span<const TimedShape> shapes);
/// Whether a held-out shape lost so much that the rule must not be written.
bool is_much_slower(const TimedShape& shape);
/// Whether a mean speedup is worth a family's rule. That is more than one shape's, since most of its shapes
/// are never timed.
bool is_enough_for_family(double speedup);
/// To be asked after each pair of a race on held-out shapes.
Verdict judge_held_out(const Timings& timings, std::span<const TimedShape> shapes);

/// Whether other programs had so much of the CPUs that timings mean nothing. Pairs do not cancel such noise:
/// a rule that waits for a second thread loses to one that does not, in every pair and by any factor.
bool is_too_busy(const std::vector<double>& cpu_shares);

}  // namespace tilewright::tuning
