#include "timing.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>

#include "contract/basics.h"

namespace tilewright::probe {
namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Seconds for one call, over a stretch that is short, because a shared machine changes speed within a
/// millisecond.
Status time_stretch(Case& open, int seat, double& seconds) {
  const auto time_calls = [&](int64_t calls) {
    const double start = now();
    for (int64_t i = 0; i < calls; ++i) TILEWRIGHT_TRY(open.call(seat));
    seconds = std::max(now() - start, 1e-9) / static_cast<double>(calls);
    return Status();
  };
  // The first call takes the caches over from the other seat, which matters little to a long one.
  const double last = seconds;
  TILEWRIGHT_TRY(time_calls(1));
  if (seconds > kLongCall) return {};
  return time_calls(1 + static_cast<int64_t>(kTurnSeconds / std::max(last > 0 ? last : seconds, 1e-8)));
}

/// The seats take turns for a while, and the pair with the median ratio stands for all.
Status time_only_shape(Case& open, int first, Pair& middle) {
  std::vector<Pair> pairs;
  Pair pair = {};
  for (const double end = now() + kTimingSeconds; pairs.size() % 2 == 0 || now() < end;
       pairs.push_back(pair)) {
    const int leader = first ^ (std::popcount(pairs.size()) & 1);
    for (const int seat : {leader, 1 - leader}) TILEWRIGHT_TRY(time_stretch(open, seat, pair[seat]));
  }
  std::ranges::sort(pairs, {}, [](const Pair& each) { return each[0] / each[1]; });
  middle = pairs[pairs.size() / 2];
  return {};
}

/// The shape before has emptied the caches and let the threads fall asleep, which slows the first turns by as
/// much as a quarter. So each seat goes first once, and its better turn counts.
Status time_one_of_several(Case& open, int first, Pair& best) {
  Pair last = {};
  best = {INFINITY, INFINITY};
  for (const int seat : {first, 1 - first, 1 - first, first}) {
    TILEWRIGHT_TRY(time_stretch(open, seat, last[seat]));
    best[seat] = std::min(best[seat], last[seat]);
  }
  return {};
}

}  // namespace

Status time_shapes(Case& open, int first, std::vector<Pair>& pairs) {
  const auto time = open.turn_to(1) ? time_one_of_several : time_only_shape;
  for (std::size_t shape = 0; open.turn_to(shape); ++shape)
    TILEWRIGHT_TRY(time(open, first, pairs.emplace_back()));
  return {};
}

double least_cpu_share(const Context& context) {
  // A scheduler gives a thread a few milliseconds at a time. An interrupt takes far less than a gap.
  constexpr double kMoment = 20e-3;
  constexpr double kLeastGap = 200e-6;
  std::vector<double> ran(context.threads);
  const double start = now();
  const auto spin = [&](int64_t thread) {
    double seconds = 0;
    for (double last = now(); last < start + kMoment;) {
      const double next = now();
      if (next - last < kLeastGap) seconds += next - last;
      last = next;
    }
    ran[thread] = seconds;
  };
  return parallel_for(context.threads, spin, context).ok() ? std::ranges::min(ran) / kMoment : 0;
}

}  // namespace tilewright::probe
