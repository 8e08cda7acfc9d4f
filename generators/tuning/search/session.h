// Spends a budget on a list of jobs: for each in turn a search, and then a race of its winner against the
// start.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "tuning/search/record.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

/// In less than this, a job cannot compile its start, try a few candidates and race one.
inline constexpr double kLeastJobSeconds = 0.5;

/// One thing to tune: a shape, a family of shapes, or a program.
struct Job {
  std::string id;
  std::string name;
  /// Its part of the budget, against the others'.
  double weight = 1;
  /// When the budget is too short for all, the jobs with the most of this are kept.
  double importance = 1;
  double least_seconds = kLeastJobSeconds;

  /// What the search times.
  std::vector<TimedShape> shapes = {{}};
  /// What a family's race times instead. The search never sees these.
  std::vector<TimedShape> held_out = {};
  /// The number of shapes that its rule applies to.
  double members = 1;
  /// For a family of --machine, its part of all the calls that the machine is tuned for; otherwise 0.
  double share = 0;
  /// The flops in a second that one thread reaches at best with its types; 0 if that is not known.
  double peak = 0;
};

/// Some of a family's shapes, with its rules made to match only those.
struct Part {
  std::string name;
  std::vector<TimedShape> held_out;
  std::string start_rules;
  std::string best_rules;
};

/// Where candidates run, with the only clock that a session reads. Deadlines are times on that clock.
class Bench {
 public:
  struct Outcome {
    enum class Kind : std::uint8_t { ok, failed, late };

    Kind kind = Kind::ok;
    std::string why = {};
  };
  enum Seat : std::uint8_t { kRival, kCandidate };
  /// The seconds of a call in each seat.
  using Pair = std::array<double, 2>;

  virtual ~Bench() = default;

  virtual double now() = 0;
  /// All that has gone on making kernels.
  virtual double compile_seconds() = 0;
  /// Turns to a job, by its place in the list. The space lasts until the next call.
  virtual const Space& open(std::size_t job) = 0;
  /// Compiles what the rules need, and checks their result.
  virtual Outcome seat(Seat seat, const std::string& rules, double deadline) = 0;
  /// One sample of each seat, on each of the shapes. `pairs` has as many as those.
  virtual Outcome time(Seat first, std::span<Pair> pairs, double deadline) = 0;
  /// Turns from the job's shapes to its held-out ones, until the next job is opened.
  virtual void hold_out() = 0;
  /// Turns to new held-out shapes, from a part of the family that lacks those of the last that were
  /// `much_slower`. Nothing if too little would be left.
  virtual std::optional<Part> narrow(const std::vector<bool>& much_slower, const std::string& best_rules) = 0;
  /// The least part of a moment for which one of the threads got a CPU: about 1 on a quiet machine.
  virtual double cpu_share() = 0;
  /// Makes the next samples come from a new process, with new memory.
  virtual void refresh() = 0;
};

struct SessionOptions {
  Setup setup;
  /// The time on the bench's clock at which to be done, if nothing has been measured before.
  double deadline;
  std::uint64_t seed = 0;
  std::vector<std::string> keys = {};
  std::function<void(const Record&)> on_record = [](const Record&) {};
  /// With the seconds of the budget that are left, and the speedup of the job's best rules so far.
  std::function<void(const Job&, double left, double speedup)> on_progress = [](const Job&, double, double) {
  };
};

/// Goes on from `records`, whose time counts as spent, and adds to them. Throws std::runtime_error if a job's
/// starting rules fail.
void run_session(Bench& bench, std::span<const Job> jobs, const SessionOptions& options,
                 std::vector<Record>& records);

/// Removes the searches that ended on a busy machine with nothing won, so that a session does them again.
/// Returns whether there were any.
bool forget_busy_searches(std::vector<Record>& records);

/// The jobs of shard `number`, from 1, of `shards`. With fewer jobs than shards, several shards get the same
/// one.
std::vector<std::size_t> jobs_of_shard(std::size_t jobs, std::size_t number, std::size_t shards);

}  // namespace tilewright::tuning
