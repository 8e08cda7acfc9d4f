#include "tuning/search/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "tuning/probe/protocol.h"
#include "tuning/search/choice.h"
#include "tuning/search/search.h"

namespace tilewright::tuning {
namespace {

using Outcome = Bench::Outcome;

/// The part of the budget by which a race may overrun it.
constexpr double kMostOvertime = 0.06;
constexpr int kMostRacePairs = 240;

/// One job's part of a session.
class JobRun {
 public:
  struct Shared {
    Bench& bench;
    const SessionOptions& options;
    std::vector<Record>& records;
    double deadline;
    double budget;
    // When the last record was made.
    double recorded_at;
    double compiled_by_then;
  };

  JobRun(Shared& shared, const Job& job, const Space& space)
      : shared_(shared),
        bench_(shared.bench),
        job_(job),
        search_(space, shared.options.keys, shared.options.seed) {
    for (const Record& record : shared.records) {
      if (record.job == job.id) learn(record);
    }
  }

  /// `share` is what the job gets in all, and `end` is when that is used up.
  void run(double share, double end) {
    const double overtime = shared_.deadline + kMostOvertime * shared_.budget;
    const bool is_nearly_done =
        pair_seconds_ > 0 && end - bench_.now() - race_seconds(share, true) < 0.1 * share;
    if (is_nearly_done && !needs_race()) return;
    if (!measure_start()) return;
    while (!is_nearly_done && !search_.is_exhausted()) {
      // No other job could use what the last one keeps back for a winner that never comes.
      const bool may_run_on = end >= shared_.deadline - 1e-6 && !needs_race();
      const double stop = may_run_on ? std::max(std::min(overtime - race_seconds(share, false), end),
                                                end - 0.05 * shared_.budget)
                                     : end - race_seconds(share, needs_race());
      const double left = stop - bench_.now();
      if (left < 2 * pair_seconds_) break;
      // The more of the time that has gone on compiling, the longer the next kernel waits.
      const double compile_cost =
          left < 2 * last_compile_seconds_ ? 1e9 : 8 * std::pow(compile_seconds_ / (seconds_ + 1e-9), 2);
      if (const std::optional<Proposal> proposal = search_.propose(compile_cost);
          proposal && !try_out(*proposal, stop))
        break;
    }
    if (needs_race()) race(std::min(std::max(end, bench_.now() + race_seconds(share, false)), overtime));
  }

 private:
  bool needs_race() const {
    return search_.best().signature != search_.start().signature && search_.best().signature != raced_;
  }

  /// What to keep back for the race: enough for a good one, or for the least that can show anything.
  double race_seconds(double share, bool is_good) const {
    // The start's samples are the longer ones, and the winner's are shorter by its speedup.
    const double pair = start_pair_seconds_ * (1 + 1 / speedup_) / 2;
    const double least = restart_seconds_ + (kLeastRacePairs + 4) * pair;
    const double good = std::max(restart_seconds_ + 30 * pair, std::min(0.12 * share, 0.06 * shared_.budget));
    return std::min(is_good ? std::max(least, std::min(good, 0.4 * share)) : least, 0.7 * share);
  }

  void learn(const Record& record) {
    if (record.kind == Record::Kind::race) raced_ = record.signature;
    if (record.kind == Record::Kind::start && !record.timings.rival.empty()) note_start(record.timings);
    if (record.kind != Record::Kind::trial) return;
    seconds_ += record.seconds;
    compile_seconds_ += record.compile_seconds;
    if (record.compile_seconds > 0) last_compile_seconds_ = record.compile_seconds;
    if (record.won && record.rival == search_.best().signature) {
      speedup_ *= speedup(record.timings);
      pair_seconds_ = pair_seconds_for(median(record.timings.candidate));
    }
    search_.learn(record);
  }

  static double pair_seconds_for(double call) {
    return call > probe::kLongCall ? 2 * call : std::max(4 * call, 2 * probe::kTimingSeconds);
  }

  void note_start(const Timings& timings) {
    start_pair_seconds_ = pair_seconds_for(median(timings.rival));
    if (pair_seconds_ == 0) pair_seconds_ = start_pair_seconds_;
  }

  void add(Record::Kind kind, const Proposal& candidate, const Proposal& rival, Timings timings, bool won,
           const std::string& failure = "") {
    const double now = bench_.now();
    const double compiled = bench_.compile_seconds();
    shared_.records.push_back({shared_.options.setup, job_.id, job_.name, kind, candidate.change,
                               candidate.rules, candidate.signature, rival.signature, std::move(timings), won,
                               failure, now - shared_.recorded_at, compiled - shared_.compiled_by_then});
    shared_.recorded_at = now;
    shared_.compiled_by_then = compiled;
    shared_.options.on_record(shared_.records.back());
    learn(shared_.records.back());
    shared_.options.on_progress(job_, shared_.deadline - now, speedup_);
  }

  /// The seats go first in the Thue-Morse order, which no periodic noise can keep step with.
  Outcome add_pair(Timings& timings, double deadline) {
    std::array<double, 2> seconds = {};
    Outcome outcome = bench_.time(
        std::popcount(timings.rival.size()) % 2 == 0 ? Bench::kRival : Bench::kCandidate, seconds, deadline);
    if (outcome.kind != Outcome::Kind::ok) return outcome;
    timings.rival.push_back(seconds[Bench::kRival]);
    timings.candidate.push_back(seconds[Bench::kCandidate]);
    return outcome;
  }

  Outcome seat_both(const Proposal& rival, const Proposal& candidate, double deadline) {
    const Outcome outcome = bench_.seat(Bench::kRival, rival.rules, deadline);
    if (outcome.kind == Outcome::Kind::failed) {
      throw std::runtime_error(fmt::format(
          "{}: {} failed: {}", job_.name,
          &rival == &search_.start() ? "the starting schedule" : "a schedule that had worked", outcome.why));
    }
    return outcome.kind == Outcome::Kind::ok ? bench_.seat(Bench::kCandidate, candidate.rules, deadline)
                                             : outcome;
  }

  bool measure_start() {
    const Proposal& start = search_.start();
    const double began = bench_.now() - bench_.compile_seconds();
    Outcome outcome = seat_both(start, start, shared_.deadline);
    restart_seconds_ = bench_.now() - bench_.compile_seconds() - began;
    if (pair_seconds_ > 0) return outcome.kind == Outcome::Kind::ok;
    Timings timings;
    for (const double enough = bench_.now() + 0.01;
         outcome.kind == Outcome::Kind::ok && (timings.rival.empty() || bench_.now() < enough);)
      outcome = add_pair(timings, shared_.deadline);
    if (outcome.kind == Outcome::Kind::failed)
      throw std::runtime_error(fmt::format("{}: the starting schedule failed: {}", job_.name, outcome.why));
    if (timings.rival.empty()) return false;
    add(Record::Kind::start, start, start, timings, false);
    return true;
  }

  /// False if the time ran out first.
  bool try_out(const Proposal& candidate, double deadline) {
    const Proposal rival = search_.best();
    Outcome outcome = seat_both(rival, candidate, deadline);
    Timings timings;
    while (outcome.kind == Outcome::Kind::ok && judge_trial(timings) == Verdict::undecided) {
      if (bench_.now() + pair_seconds_ > deadline) return false;
      outcome = add_pair(timings, deadline);
    }
    if (outcome.kind == Outcome::Kind::late) return false;
    if (outcome.kind == Outcome::Kind::failed) timings = {};
    add(Record::Kind::trial, candidate, rival, timings, judge_trial(timings) == Verdict::won, outcome.why);
    return true;
  }

  /// Where the operands land in memory may favour either side, so the race runs in several processes if it
  /// can.
  void race(double deadline) {
    const double pair = (start_pair_seconds_ + pair_seconds_) / 2;
    const int legs = deadline - bench_.now() > 10 * restart_seconds_ + 3 * kLeastRacePairs * pair ? 3 : 1;
    const Proposal best = search_.best();
    Timings timings;
    Outcome outcome;
    for (int leg = 1; leg <= legs && outcome.kind == Outcome::Kind::ok; ++leg) {
      const double stop = bench_.now() + (deadline - bench_.now()) / (legs - leg + 1);
      bench_.refresh();
      outcome = seat_both(search_.start(), best, deadline);
      while (outcome.kind == Outcome::Kind::ok && std::ssize(timings.rival) < kMostRacePairs * leg / legs &&
             bench_.now() + pair <= stop)
        outcome = add_pair(timings, deadline + pair);
    }
    if (outcome.kind == Outcome::Kind::failed)
      return add(Record::Kind::race, best, search_.start(), {}, false, outcome.why);
    // A race that is too short to show anything is left for a run with a larger budget.
    if (std::ssize(timings.rival) >= kLeastRacePairs)
      add(Record::Kind::race, best, search_.start(), timings, wins_race(timings));
  }

  Shared& shared_;
  Bench& bench_;
  const Job& job_;
  Search search_;
  std::string raced_;  // the signature that was last raced
  double speedup_ = 1;
  double seconds_ = 0;  // of trials
  double compile_seconds_ = 0;
  double last_compile_seconds_ = 0;
  double restart_seconds_ = 0;
  double start_pair_seconds_ = 0;
  double pair_seconds_ = 0;  // for the best rules; 0 until the start has been measured
};

/// In the order of the list.
std::vector<std::size_t> affordable_jobs(std::span<const Job> jobs, double budget) {
  std::vector<std::size_t> kept(jobs.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](std::size_t job) { return jobs[job].importance; });
  kept.resize(
      std::min(kept.size(), static_cast<std::size_t>(std::max(std::round(budget / kLeastJobSeconds), 1.0))));
  std::ranges::sort(kept);
  return kept;
}

}  // namespace

void run_session(Bench& bench, std::span<const Job> jobs, const SessionOptions& options,
                 std::vector<Record>& records) {
  const double began = bench.now();
  std::map<std::string, double> spent;
  for (const Record& record : records) spent[record.job] += record.seconds;
  const double budget = options.deadline - began;
  const std::vector<std::size_t> kept = affordable_jobs(jobs, budget);
  double weights_left = 0;
  double spent_on_rest = 0;
  for (const std::size_t job : kept) {
    weights_left += jobs[job].weight;
    spent_on_rest += spent[jobs[job].id];
  }
  JobRun::Shared shared = {
      bench, options, records, options.deadline - spent_on_rest, budget, began, bench.compile_seconds()};
  for (const std::size_t number : kept) {
    // What an earlier job did not use goes to the rest.
    const Job& job = jobs[number];
    const double left = shared.deadline - bench.now();
    const double share = (left + spent_on_rest) * job.weight / weights_left;
    if (left > 0)
      JobRun(shared, job, bench.open(number)).run(share, bench.now() + std::min(share - spent[job.id], left));
    weights_left -= job.weight;
    spent_on_rest -= spent[job.id];
  }
}

std::vector<std::size_t> jobs_of_shard(std::size_t jobs, std::size_t number, std::size_t shards) {
  if (jobs != 0 && jobs < shards) return {(number - 1) % jobs};
  std::vector<std::size_t> taken;
  for (std::size_t job = number - 1; job < jobs; job += shards) taken.push_back(job);
  return taken;
}

}  // namespace tilewright::tuning
