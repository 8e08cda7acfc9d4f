// Choosing, searching and keeping to a budget, on a made-up machine whose clock is a number.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "tuning/report/report.h"
#include "tuning/report/schedule_text.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;
using Kind = Record::Kind;

/// Rules are a digit for each knob. The first knob needs kernels.
class Digits : public Space {
 public:
  explicit Digits(std::size_t count) : start_(count, '0') {}

  std::string start() const override { return start_; }
  std::vector<Knob> knobs() const override {
    std::vector<Knob> knobs(start_.size(), {"block"});
    knobs[0] = {"tile", true};
    return knobs;
  }
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override {
    std::vector<Change> changes;
    for (char digit = '0'; digit < '8'; ++digit) {
      std::string changed = rules;
      changed[knob] = digit;
      changes.push_back({std::to_string(knob) + "=" + digit, [changed] { return changed; }});
    }
    return changes;
  }
  std::optional<std::string> signature(const std::string& rules) const override { return rules; }

 private:
  std::string start_;
};

using Cost = std::function<double(const std::string&)>;

/// Best at 5261..., with a first knob that pays only together with the second.
double valley(const std::string& rules) {
  double cost = rules.starts_with("52") ? 1 : rules[0] == '5' ? 1.16 : 1.12;
  for (std::size_t knob = 2; knob < rules.size(); ++knob)
    cost *= 1 + 0.03 * std::abs(rules[knob] - "..614352"[knob]);
  return cost * 1e-3;
}

/// Its speed drifts by 30% within seconds, each sample is off by 2%, and one in twenty is interrupted.
class FakeBench : public Bench {
 public:
  FakeBench(std::size_t knobs, Cost cost, int seed = 1)
      : space_(knobs), cost_(std::move(cost)), random_(seed) {}

  double now() override { return clock_; }
  double compile_seconds() override { return compiling_; }
  const Space& open(std::size_t /*job*/) override {
    stage = 0;
    return space_;
  }
  void hold_out() override { stage = 1; }
  std::optional<Part> narrow(const std::vector<bool>& much_slower, const std::string& best_rules) override {
    ++stage;
    return Part{"a part", std::vector<TimedShape>(much_slower.size()), space_.start(),
                best_rules + " in part"};
  }
  double cpu_share() override {
    clock_ += 0.02;
    return readings();
  }
  void refresh() override {
    clock_ += 0.02;
    ++refreshes;
  }

  Outcome seat(Seat seat, const std::string& rules, double deadline) override {
    const double compiling = compiled_.insert(rules[0]).second ? 0.2 : 0;
    if (!spend(compiling + 1e-3, deadline)) return {Outcome::Kind::late};
    compiling_ += compiling;
    seats_[seat] = rules;
    return cost_(rules) > 0 ? Outcome{} : Outcome{Outcome::Kind::failed, "it crashed"};
  }

  Outcome time(Seat first, std::span<Pair> pairs, double deadline) override {
    for (std::size_t shape = 0; shape < pairs.size(); ++shape) {
      for (const int seat : {int{first}, 1 - first}) {
        double& seconds = pairs[shape][seat];
        seconds = cost_(seats_[seat]) * (1 + 0.15 * std::sin(3 * clock_)) * std::exp(noise_(random_)) *
                  (random_() % 20 == 0 ? 2 : 1) *
                  (seats_[seat] == space_.start() ? 1 : penalty(shape, seats_[seat]));
        if (!spend(seconds * (seconds > 2e-3 ? 1 : 2), deadline)) return {Outcome::Kind::late};
      }
    }
    return {};
  }

  int refreshes = 0;
  /// 0 in the search, 1 on the held-out shapes, and more for each narrowing.
  int stage = 0;
  /// By how much any but the starting rules are slower on one shape than their cost says.
  std::function<double(std::size_t shape, const std::string& rules)> penalty = [](auto...) { return 1; };
  std::function<double()> readings = [] { return 1; };

 private:
  bool spend(double seconds, double deadline) {
    clock_ = std::max(clock_, std::min(clock_ + seconds, deadline));
    return clock_ < deadline;
  }

  Digits space_;
  Cost cost_;
  std::mt19937 random_;
  std::normal_distribution<double> noise_{0, 0.02};
  double clock_ = 0;
  double compiling_ = 0;
  std::set<char> compiled_;
  std::string seats_[2];
};

const std::vector<Job> kOneJob = {{"id", "the job"}};

std::vector<Record> tune(FakeBench& bench, double budget, std::vector<Record> records = {},
                         std::uint64_t seed = 0, const std::vector<Job>& jobs = kOneJob) {
  run_session(bench, jobs, {{}, budget, seed}, records);
  return records;
}

/// The start, if it is kept.
std::string chosen(const std::vector<Record>& records) {
  const Summary summary = summarize(kOneJob, records)[0];
  return summary.is_tuned() ? summary.race->rules : records[0].rules;
}

std::vector<std::string> tried(const std::vector<Record>& records) {
  std::vector<std::string> rules;
  for (const Record& record : records) {
    if (record.kind == Kind::trial && record.change != "rematch") rules.push_back(record.rules);
  }
  return rules;
}

Timings with_speedups(const std::vector<double>& speedups) {
  Timings timings;
  for (const double ratio : speedups) {
    timings.candidate.push_back(1 + static_cast<double>(timings.rival.size() % 3));  // the machine drifts
    timings.rival.push_back(timings.candidate.back() * ratio);
  }
  return timings;
}

TEST(Choice, AClearLoserIsDroppedEarlyButOneInterruptIsForgiven) {
  EXPECT_EQ(judge_trial(with_speedups({0.3})), Verdict::lost);
  EXPECT_EQ(judge_trial(with_speedups({0.9, 0.9})), Verdict::lost);
  EXPECT_EQ(judge_trial(with_speedups({0.7})), Verdict::undecided);
  EXPECT_EQ(judge_trial(with_speedups({0.7, 1.1})), Verdict::undecided);
  EXPECT_EQ(judge_trial(with_speedups({2, 2})), Verdict::undecided);
  EXPECT_EQ(judge_trial(with_speedups({2, 2, 2, 2})), Verdict::won);
  EXPECT_EQ(judge_trial(with_speedups({0.7, 1.05, 1.04, 1.06, 1.05, 1.05, 1.04, 1.06, 1.05, 1.05})),
            Verdict::won);
  EXPECT_EQ(judge_trial(with_speedups(std::vector(20, 1.002))), Verdict::lost);
}

TEST(Choice, TheIntervalIsTheSignTests) {
  // Tables of the binomial distribution give the 4th and the 17th of 20.
  std::vector<double> speedups(20);
  std::iota(speedups.begin(), speedups.end(), 1);
  EXPECT_NEAR(speedup_interval(with_speedups(speedups)).low, 4, 1e-9);
  EXPECT_NEAR(speedup_interval(with_speedups(speedups)).high, 17, 1e-9);
  EXPECT_FALSE(wins_race(with_speedups(std::vector(kLeastRacePairs - 1, 2.0))));
  EXPECT_TRUE(wins_race(with_speedups(std::vector(kLeastRacePairs, 2.0))));
  EXPECT_FALSE(wins_race(with_speedups(std::vector(100, 1.005))));
}

TEST(Session, ComesWithinThreePercentOfTheBestInAFractionOfTheSpace) {
  for (int seed = 0; seed < 6; ++seed) {
    FakeBench bench(5, valley, seed);
    const std::vector<Record> records = tune(bench, 30, {}, seed);
    EXPECT_LE(valley(chosen(records)), 1.0301e-3) << seed << " " << chosen(records);
    EXPECT_LT(records.size(), 32768 / 10);
    EXPECT_EQ(records.back().kind, Kind::race);
    EXPECT_GT(bench.refreshes, 0);
  }
}

TEST(Session, KeepsTheStartWhenAllGainsAreNoise) {
  for (int seed = 0; seed < 10; ++seed) {
    FakeBench bench(5, [](const std::string&) { return 1e-3; }, seed);
    const std::vector<Record> records = tune(bench, 10);
    EXPECT_EQ(chosen(records), "00000");
    EXPECT_THAT(table_text({}, summarize(kOneJob, records)),
                AllOf(HasSubstr("kept the start"), HasSubstr("noise")));
  }
}

TEST(Session, AWinnerThatDoesNotRepeatItsWinIsNotWritten) {
  const FakeBench* running = nullptr;
  FakeBench bench(
      3, [&](const std::string& rules) { return rules[1] == '3' && running->refreshes == 0 ? 5e-4 : 1e-3; });
  running = &bench;
  const std::vector<Record> records = tune(bench, 5);
  EXPECT_EQ(chosen(records), "000");
  EXPECT_THAT(schedule_text({}, summarize(kOneJob, records), ""), HasSubstr("the gain is within the noise"));
}

TEST(Session, AWinInASpellOfNoiseIsUndone) {
  int calls = 0;
  FakeBench bench(2, [&](const std::string& rules) {
    return rules == "00" ? 1e-3 : ++calls <= 6 ? 5e-4 : 2e-3;
  });
  const std::vector<Record> records = tune(bench, 5);
  EXPECT_TRUE(records[1].won);
  EXPECT_THAT(records, testing::Contains(
                           AllOf(testing::Field(&Record::rules, "00"), testing::Field(&Record::won, true))));
  EXPECT_NE(records.back().kind, Kind::race);
}

TEST(Session, KeepsToTheBudget) {
  for (const double call : {1.0, 20.0}) {
    for (const int count : {1, 3, 10, 500}) {
      std::vector<Job> jobs;
      for (int job = 0; job < count; ++job)
        jobs.push_back({std::to_string(job), "", 1, static_cast<double>(job)});
      FakeBench bench(8, [=](const std::string& rules) { return call * valley(rules); });
      const std::vector<Record> records = tune(bench, 10, {}, 0, jobs);
      EXPECT_THAT(bench.now(), AllOf(Ge(9), Le(11))) << call << " " << count;
      EXPECT_EQ(records[0].job, std::to_string(std::max(count - 20, 0))) << "the most important are kept";
    }
  }
}

TEST(Session, AFailureCostsOneCandidate) {
  FakeBench bench(3, [](const std::string& rules) { return rules[2] == '1' ? 0 : valley(rules); });
  const std::vector<Record> records = tune(bench, 60);
  EXPECT_EQ(chosen(records), "526");
  std::multiset<std::string> failed;
  for (const Record& record : records) {
    if (!record.failure.empty()) failed.insert(record.rules);
  }
  EXPECT_EQ(failed.count("001"), 1);
  FakeBench broken(3, [](const std::string&) { return 0; });
  EXPECT_THAT([&] { tune(broken, 1); }, testing::ThrowsMessage<std::runtime_error>(
                                            "the job: the starting schedule failed: it crashed"));
}

TEST(Session, ListsASmallSpaceAndThenStops) {
  FakeBench bench(3, valley);
  const std::vector<std::string> rules = tried(tune(bench, 1000));
  EXPECT_EQ(std::set(rules.begin(), rules.end()).size(), 8 * 8 * 8 - 1);
  EXPECT_LT(bench.now(), 60);
}

TEST(Session, TurnsOnlyTheKeysThatItIsGiven) {
  FakeBench bench(3, valley);
  std::vector<Record> records;
  run_session(bench, kOneJob, {{}, 100, 0, {"tile"}}, records);
  EXPECT_THAT(tried(records), AllOf(testing::Contains("700"), testing::Each(testing::EndsWith("00"))));
}

TEST(Session, TheSeedDecidesTheOrder) {
  const auto order = [](std::uint64_t seed) {
    FakeBench bench(5, valley);
    return tried(tune(bench, 2, {}, seed));
  };
  EXPECT_EQ(order(7), order(7));
  EXPECT_NE(order(7), order(8));
}

TEST(Session, ResumesWithWhatIsLeftOfTheBudget) {
  FakeBench first(6, valley);
  const std::vector<Record> whole = tune(first, 10);
  const std::vector<Record> half(whole.begin(), whole.begin() + std::ssize(whole) / 2);
  double spent = 0;
  for (const Record& record : half) spent += record.seconds;
  FakeBench second(6, valley, 2);
  const std::vector<Record> resumed = tune(second, 10, half);
  EXPECT_NEAR(spent + second.now(), 10, 1);
  std::set<std::string> lost;
  for (const Record& record : resumed) {
    EXPECT_FALSE(record.kind == Kind::trial && record.change != "rematch" && lost.contains(record.rules))
        << record.rules;
    if (record.kind == Kind::trial && speedup(record.timings) < 1) lost.insert(record.rules);
  }
  FakeBench third(6, valley);
  EXPECT_EQ(tune(third, 10, whole).size(), whole.size()) << "a finished run has nothing to add";
  EXPECT_GT(tune(third, 20, whole).size(), whole.size());
}

TEST(Session, ShardsCoverEveryJob) {
  EXPECT_THAT(jobs_of_shard(5, 1, 2), testing::ElementsAre(0, 2, 4));
  EXPECT_THAT(jobs_of_shard(5, 2, 2), testing::ElementsAre(1, 3));
  EXPECT_THAT(jobs_of_shard(2, 4, 5), testing::ElementsAre(1));
}

/// A second digit of 3 halves the time.
double one_win(const std::string& rules) { return rules[1] == '3' ? 5e-4 : 1e-3; }

const std::vector<Job> kFamily = {{.id = "id",
                                   .name = "the family",
                                   .shapes = std::vector<TimedShape>(3),
                                   .held_out = {{"first"}, {"second"}, {"third"}, {"last"}},
                                   .members = 100}};

std::string verdict(const std::vector<Record>& records) { return summarize(kOneJob, records)[0].verdict(); }

TEST(Family, AWinnerIsRacedOnTheHeldOutShapes) {
  FakeBench bench(2, one_win);
  const std::vector<Record> records = tune(bench, 20, {}, 0, kFamily);
  EXPECT_THAT(chosen(records), testing::EndsWith("3"));
  EXPECT_EQ(records.back().shapes.back().name, "last");

  FakeBench overfitted(2, one_win);
  overfitted.penalty = [&](auto...) { return overfitted.stage > 0 ? 2 : 1; };
  EXPECT_THAT(verdict(tune(overfitted, 20, {}, 0, kFamily)),
              HasSubstr("too little gain on the held-out shapes"));
}

TEST(Family, TheSearchRefusesAGainThatCostsOneShape) {
  FakeBench bench(2, [](const std::string& rules) { return rules[1] == '5' ? 3e-4 : one_win(rules); });
  bench.penalty = [](std::size_t shape, const std::string& rules) {
    return shape == 1 && rules[1] == '5' ? 4.5 : 1;
  };
  for (const Record& record : tune(bench, 20, {}, 0, kFamily))
    EXPECT_FALSE(record.won && record.rules[1] == '5');
}

TEST(Family, OneMuchSlowerShapeNarrowsTheRuleOrEndsIt) {
  for (const int slow_stages : {1, 99}) {
    FakeBench bench(2, one_win);
    bench.penalty = [&](std::size_t shape, auto) {
      return shape == 3 && bench.stage <= slow_stages ? 2.5 : 1;
    };
    const std::vector<Record> records = tune(bench, 20, {}, 0, kFamily);
    EXPECT_THAT(chosen(records), testing::EndsWith(slow_stages == 1 ? "3 in part" : "00"));
    EXPECT_THAT(verdict(records), HasSubstr(slow_stages == 1 ? "only for a part" : "kept the start: 0."));
  }
}

TEST(Family, TriesFirstWhatWonInAnother) {
  std::vector<Job> jobs = {kFamily[0], kFamily[0]};
  jobs[1].id = "next";
  FakeBench bench(4, one_win);
  const std::vector<Record> records = tune(bench, 20, {}, 0, jobs);
  const auto trials_to_win = [&](const std::string& job) {
    const auto start = std::ranges::find(records, job, &Record::job);
    return std::ranges::find(start, records.end(), true, &Record::won) - start;
  };
  EXPECT_LT(2 * trials_to_win("next"), trials_to_win("id"));
}

TEST(Load, NoGainIsWrittenOnABusyMachineAndTheNextRunStartsOver) {
  for (const std::vector<Job>& jobs : {kOneJob, kFamily}) {
    FakeBench busy(2, one_win);
    busy.readings = [] { return 0.5; };
    const std::vector<Record> first = tune(busy, 20, {}, 0, jobs);
    EXPECT_GT(speedup(first.back().timings), 1.5);
    EXPECT_EQ(chosen(first), "00");
    EXPECT_THAT(table_text({}, summarize(jobs, first)), HasSubstr("too busy to trust"));

    FakeBench quiet(2, one_win);
    const std::vector<Record> second = tune(quiet, 20, {}, 0, jobs);
    std::vector<Record> log = first;
    log.insert(log.end(), second.begin(), second.end());
    EXPECT_THAT(verdict(log), testing::StartsWith("tuned"));
    EXPECT_TRUE(forget_busy_searches(log));
    EXPECT_EQ(log.size(), second.size());
    EXPECT_FALSE(forget_busy_searches(log));
  }
}

TEST(Load, ALoadThatBeginsInTheRaceCountsButAMomentsWorkDoesNot) {
  FakeBench late(2, one_win);
  late.readings = [&] { return late.refreshes > 1 ? 0.6 : 1; };
  EXPECT_THAT(verdict(tune(late, 20)), HasSubstr("too busy"));
  FakeBench blips(2, one_win);
  blips.readings = [count = 0]() mutable { return count++ % 5 < 2 ? 0.2 : 1; };
  EXPECT_THAT(verdict(tune(blips, 20)), testing::StartsWith("tuned"));
}

}  // namespace
}  // namespace tilewright::tuning
