// What the tuner has measured. A search keeps no other state, so it can resume from its records.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "files/digest.h"

namespace tilewright::tuning {

/// Everything that a timing depends on, besides its job and its rules.
struct Setup {
  std::string target;
  std::string cpu;
  std::string family;
  std::string isa;
  int threads = 1;
  /// Of the kernels, the runtime and the stock schedules.
  std::string version;
  /// A digest of the schedule that the search began from; empty for the stock one.
  std::string start;

  bool operator==(const Setup&) const = default;
  /// As in "AMD EPYC (zen5), avx512, 2 threads".
  std::string describe() const;
  /// Names the first thing that differs, as in "threads: 2 and 4".
  std::string difference(const Setup& other) const;
};

/// Seconds for one call, in samples that were taken in pairs.
struct Timings {
  std::vector<double> rival;
  std::vector<double> candidate;
};

/// One of the shapes that a job's rules are timed on.
struct TimedShape {
  std::string name;
  double flops = 0;  // twice the multiply-adds of a call; 0 for a move
  int threads = 1;
  // Medians, once it has been timed.
  double rival_seconds = 0;
  double speedup = 0;
};

struct Record {
  enum class Kind : std::uint8_t {
    start,  // the starting rules against themselves
    trial,  // a candidate against the best so far
    race,   // the best against the starting rules, afresh
  };

  Setup setup;
  std::string job;   // a digest of all that defines it
  std::string name;  // of the job, for people
  Kind kind = Kind::trial;
  std::string change;  // for a family's race, the part that it was narrowed to, if any
  std::string rules;
  std::string signature;  // as a digest
  std::string rival;      // likewise
  /// With several shapes, each sample is the geometric mean over them.
  Timings timings;
  bool won = false;
  std::string failure;  // why it has no timings
  /// Of the budget, since the record before; and the part of that which went on compiling.
  double seconds = 0;
  double compile_seconds = 0;

  // Older logs lack the rest.
  std::vector<TimedShape> shapes = {};
  /// As Bench::cpu_share found them, around a start or a race.
  std::vector<double> cpu_shares = {};
  // As in the Job.
  double members = 1;
  double share = 0;
  double peak = 0;
};

using gen::digest;

}  // namespace tilewright::tuning
