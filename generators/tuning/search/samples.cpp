#include "tuning/search/samples.h"

#include <bit>

#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

void add_to(Timings& timings, const Bench::Pair& pair) {
  timings.rival.push_back(pair[Bench::kRival]);
  timings.candidate.push_back(pair[Bench::kCandidate]);
}

}  // namespace

Bench::Outcome Samples::add_pair(Bench& bench, double deadline) {
  // The seats go first in the Thue-Morse order, which no periodic noise can keep step with.
  const Bench::Seat first = std::popcount(all.rival.size()) % 2 == 0 ? Bench::kRival : Bench::kCandidate;
  std::vector<Bench::Pair> pairs(shapes_.size());
  Bench::Outcome outcome = bench.time(first, pairs, deadline);
  if (outcome.kind != Bench::Outcome::Kind::ok) return outcome;
  Timings across;
  for (std::size_t shape = 0; shape < pairs.size(); ++shape) {
    add_to(by_shape_[shape], pairs[shape]);
    add_to(across, pairs[shape]);
  }
  add_to(all, {geometric_mean(across.rival), geometric_mean(across.candidate)});
  return outcome;
}

void Samples::check_load(Bench& bench) {
  cpu_shares.push_back(bench.cpu_share());
  // One low reading may be a moment's work of another program, or a new thread that has yet to find its own
  // CPU.
  constexpr int kMoreReadings = 4;
  if (!is_too_busy({cpu_shares.back()})) return;
  for (int more = 0; more < kMoreReadings; ++more) cpu_shares.push_back(bench.cpu_share());
}

std::vector<TimedShape> Samples::shapes() const {
  std::vector<TimedShape> timed = pairs() > 0 ? shapes_ : std::vector<TimedShape>();
  for (std::size_t shape = 0; shape < timed.size(); ++shape) {
    timed[shape].rival_seconds = median(by_shape_[shape].rival);
    timed[shape].speedup = speedup(by_shape_[shape]);
  }
  return timed;
}

}  // namespace tilewright::tuning
