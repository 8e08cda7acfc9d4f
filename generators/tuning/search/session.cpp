#include "tuning/search/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "tuning/probe/protocol.h"
#include "tuning/search/choice.h"
#include "tuning/search/samples.h"
#include "tuning/search/search.h"

namespace tilewright::tuning {
namespace {

using Outcome = Bench::Outcome;

/// The part of the budget by which a race may overrun it.
constexpr double kMostOvertime = 0.06;
constexpr int kMostRacePairs = 240;
/// A winner that is slower in some corner of its family gets so many more races, each on less of it.
constexpr int kMostNarrowings = 2;
/// The part of a family's time that is kept back for its race, which has new operands and kernels to make.
constexpr double kHeldOutPart = 0.25;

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
        search_(space, shared.options.keys, shared.options.seed),
        shape_speedups_(job.shapes.size(), 1) {
    for (const Record& record : shared.records) {
      if (record.job == job.id) {
        learn(record);
      } else if (is_family() && record.members > 1 && record.kind == Record::Kind::trial) {
        search_.take_hint(record);
      }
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
    if (!needs_race()) return;
    if (is_family()) return race_held_out(overtime);
    race(std::min(std::max(end, bench_.now() + race_seconds(share, false)), overtime));
  }

 private:
  bool is_family() const { return !job_.held_out.empty(); }

  bool needs_race() const {
    if (is_family() && !is_enough_for_family(speedup_)) return false;
    return search_.best().signature != search_.start().signature && search_.best().signature != raced_;
  }

  /// What to keep back for the race: enough for a good one, or for the least that can show anything.
  double race_seconds(double share, bool is_good) const {
    if (is_family()) return kHeldOutPart * share;
    // The start's samples are the longer ones, and the winner's are shorter by its speedup.
    const double pair = start_pair_seconds_ * (1 + 1 / speedup_) / 2;
    const double least = restart_seconds_ + (kLeastRacePairs + 4) * pair;
    const double good = std::max(restart_seconds_ + 30 * pair, std::min(0.12 * share, 0.06 * shared_.budget));
    return std::min(is_good ? std::max(least, std::min(good, 0.4 * share)) : least, 0.7 * share);
  }

  void learn(const Record& record) {
    if (record.kind == Record::Kind::race) raced_ = record.signature;
    if (record.kind == Record::Kind::start && !record.timings.rival.empty()) note_start(record);
    if (record.kind != Record::Kind::trial) return;
    seconds_ += record.seconds;
    compile_seconds_ += record.compile_seconds;
    if (record.compile_seconds > 0) last_compile_seconds_ = record.compile_seconds;
    if (record.won && record.rival == search_.best().signature) {
      speedup_ *= speedup(record.timings);
      pair_seconds_ = pair_seconds_for(record);
      for (std::size_t shape = 0; shape < std::min(record.shapes.size(), shape_speedups_.size()); ++shape)
        shape_speedups_[shape] *= record.shapes[shape].speedup;
    }
    search_.learn(record);
  }

  /// What a pair takes with the record's candidate in both seats.
  static double pair_seconds_for(const Record& record) {
    double seconds = 0;
    for (const TimedShape& shape : record.shapes) {
      const double call = shape.rival_seconds / shape.speedup;
      const double round = call > probe::kLongCall ? 2 * call : 4 * call;
      seconds += record.shapes.size() > 1 ? 2 * round + 4 * probe::kTurnSeconds
                                          : std::max(round, 2 * probe::kTimingSeconds);
    }
    return seconds;
  }

  void note_start(const Record& start) {
    start_pair_seconds_ = pair_seconds_for(start);
    if (pair_seconds_ == 0) pair_seconds_ = start_pair_seconds_;
  }

  void add(Record::Kind kind, const Proposal& candidate, const Proposal& rival, const Samples& samples,
           bool won, const std::string& failure = "") {
    const double now = bench_.now();
    const double compiled = bench_.compile_seconds();
    shared_.records.push_back({shared_.options.setup, job_.id, job_.name, kind, candidate.change,
                               candidate.rules, candidate.signature, rival.signature, samples.all, won,
                               failure, now - shared_.recorded_at, compiled - shared_.compiled_by_then,
                               samples.shapes(), samples.cpu_shares, job_.members, job_.share, job_.peak});
    shared_.recorded_at = now;
    shared_.compiled_by_then = compiled;
    shared_.options.on_record(shared_.records.back());
    learn(shared_.records.back());
    shared_.options.on_progress(job_, shared_.deadline - now, speedup_);
  }

  Outcome seat_both(const Proposal& rival, const Proposal& candidate, double deadline) {
    const Outcome outcome = bench_.seat(Bench::kRival, rival.rules, deadline);
    if (outcome.kind == Outcome::Kind::failed) {
      throw std::runtime_error(fmt::format("{}: {} failed: {}", job_.name,
                                           rival.signature == search_.start().signature
                                               ? "the starting schedule"
                                               : "a schedule that had worked",
                                           outcome.why));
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
    Samples samples(job_.shapes);
    for (const double enough = bench_.now() + 0.01;
         outcome.kind == Outcome::Kind::ok && (samples.pairs() == 0 || bench_.now() < enough);)
      outcome = samples.add_pair(bench_, shared_.deadline);
    if (outcome.kind == Outcome::Kind::failed)
      throw std::runtime_error(fmt::format("{}: the starting schedule failed: {}", job_.name, outcome.why));
    if (samples.pairs() == 0) return false;
    samples.check_load(bench_);
    add(Record::Kind::start, start, start, samples, false);
    return true;
  }

  /// False if the time ran out first.
  bool try_out(const Proposal& candidate, double deadline) {
    const Proposal rival = search_.best();
    Outcome outcome = seat_both(rival, candidate, deadline);
    Samples samples(job_.shapes);
    while (outcome.kind == Outcome::Kind::ok && judge_trial(samples.all, is_family()) == Verdict::undecided) {
      if (bench_.now() + pair_seconds_ > deadline) return false;
      outcome = samples.add_pair(bench_, deadline);
    }
    if (outcome.kind == Outcome::Kind::late) return false;
    if (outcome.kind == Outcome::Kind::failed) samples = Samples();
    const bool won = judge_trial(samples.all, is_family()) == Verdict::won &&
                     spares_every_shape(samples.shapes(), shape_speedups_);
    add(Record::Kind::trial, candidate, rival, samples, won, outcome.why);
    return true;
  }

  /// Where the operands land in memory may favour either side, so the race runs in several processes if it
  /// can.
  void race(double deadline) {
    const double pair = (start_pair_seconds_ + pair_seconds_) / 2;
    const int legs = deadline - bench_.now() > 10 * restart_seconds_ + 3 * kLeastRacePairs * pair ? 3 : 1;
    Samples samples(job_.shapes);
    // A short race has no time to spare, so later jobs pay for this.
    const auto check_load = [&] {
      const double began = bench_.now();
      samples.check_load(bench_);
      deadline += bench_.now() - began;
    };
    check_load();
    Outcome outcome;
    for (int leg = 1; leg <= legs && outcome.kind == Outcome::Kind::ok; ++leg) {
      const double stop = bench_.now() + (deadline - bench_.now()) / (legs - leg + 1);
      bench_.refresh();
      outcome = seat_both(search_.start(), search_.best(), deadline);
      while (outcome.kind == Outcome::Kind::ok && samples.pairs() < kMostRacePairs * leg / legs &&
             bench_.now() + pair <= stop)
        outcome = samples.add_pair(bench_, deadline + pair);
      check_load();
    }
    // A race that is too short to show anything is left for a run with a larger budget.
    if (outcome.kind == Outcome::Kind::failed || samples.pairs() >= kLeastRacePairs)
      add_race(search_.best(), samples, outcome, wins_race(samples.all));
  }

  /// Its many shapes land in many places, so one process will do. If it runs over, later jobs get less.
  void race_held_out(double deadline) {
    Proposal start = search_.start();
    Proposal best = {"", search_.best().rules, search_.best().signature};
    Samples samples(job_.held_out);
    bench_.hold_out();
    for (int narrowings = 0;; ++narrowings) {
      Outcome outcome = seat_both(start, best, deadline);
      samples.check_load(bench_);
      const auto verdict = [&] { return judge_held_out(samples.all, samples.shapes()); };
      while (outcome.kind == Outcome::Kind::ok && verdict() == Verdict::undecided)
        outcome = samples.add_pair(bench_, deadline);
      if (outcome.kind == Outcome::Kind::late) return;
      samples.check_load(bench_);
      add_race(best, samples, outcome, verdict() == Verdict::won);

      std::vector<bool> much_slower;
      std::ranges::transform(samples.shapes(), std::back_inserter(much_slower), is_much_slower);
      const bool is_worth_saving =
          outcome.kind == Outcome::Kind::ok && is_enough_for_family(speedup(samples.all)) &&
          std::ranges::count(much_slower, true) > 0 && !is_too_busy(samples.cpu_shares);
      const std::optional<Part> part = is_worth_saving && narrowings < kMostNarrowings
                                           ? bench_.narrow(much_slower, best.rules)
                                           : std::nullopt;
      if (!part) return;
      start.rules = part->start_rules;
      best = {part->name, part->best_rules, best.signature};
      samples = Samples(part->held_out);
    }
  }

  void add_race(const Proposal& best, const Samples& samples, const Outcome& outcome, bool is_faster) {
    const bool has_failed = outcome.kind == Outcome::Kind::failed;
    add(Record::Kind::race, best, search_.start(), has_failed ? Samples() : samples,
        !has_failed && is_faster && !is_too_busy(samples.cpu_shares), outcome.why);
  }

  Shared& shared_;
  Bench& bench_;
  const Job& job_;
  Search search_;
  std::vector<double> shape_speedups_;  // of the best rules over the start
  std::string raced_;                   // the signature that was last raced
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
  std::size_t count = 0;
  for (; count < kept.size() && (count == 0 || jobs[kept[count]].least_seconds / 2 <= budget); ++count)
    budget -= jobs[kept[count]].least_seconds;
  kept.resize(count);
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

bool forget_busy_searches(std::vector<Record>& records) {
  // A search is a job's records from one start up to the next.
  struct Ending {
    bool is_busy = false;
    bool has_won = false;
  };
  std::map<std::string, int> starts;
  std::map<std::pair<std::string, int>, Ending> searches;
  std::vector<const Ending*> ending_of_record;
  for (const Record& record : records) {
    starts[record.job] += record.kind == Record::Kind::start ? 1 : 0;
    Ending& ending = searches[{record.job, starts[record.job]}];
    if (!record.cpu_shares.empty()) ending.is_busy = is_too_busy(record.cpu_shares);
    ending.has_won |= record.kind == Record::Kind::race && record.won;
    ending_of_record.push_back(&ending);
  }
  const auto is_void = [](const Ending& ending) { return ending.is_busy && !ending.has_won; };
  std::vector<Record> kept;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (!is_void(*ending_of_record[i])) kept.push_back(std::move(records[i]));
  }
  records = std::move(kept);
  return std::ranges::any_of(searches | std::views::values, is_void);
}

std::vector<std::size_t> jobs_of_shard(std::size_t jobs, std::size_t number, std::size_t shards) {
  if (jobs != 0 && jobs < shards) return {(number - 1) % jobs};
  std::vector<std::size_t> taken;
  for (std::size_t job = number - 1; job < jobs; job += shards) taken.push_back(job);
  return taken;
}

}  // namespace tilewright::tuning
