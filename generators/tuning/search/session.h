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

/// One thing to tune, such as a shape.
struct Job {
  std::string id;
  std::string name;
  /// Its part of the budget, against the others'.
  double weight = 1;
  /// When the budget is too short for all, the jobs with the most of this are kept.
  double importance = 1;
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

  virtual ~Bench() = default;

  virtual double now() = 0;
  /// All that has gone on making kernels.
  virtual double compile_seconds() = 0;
  /// Turns to a job, by its place in the list. The space lasts until the next call.
  virtual const Space& open(std::size_t job) = 0;
  /// Compiles what the rules need, and checks their result.
  virtual Outcome seat(Seat seat, const std::string& rules, double deadline) = 0;
  /// One sample of each seat.
  virtual Outcome time(Seat first, std::array<double, 2>& seconds, double deadline) = 0;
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

/// The jobs of shard `number`, from 1, of `shards`. With fewer jobs than shards, several shards get the same
/// one.
std::vector<std::size_t> jobs_of_shard(std::size_t jobs, std::size_t number, std::size_t shards);

}  // namespace tilewright::tuning
