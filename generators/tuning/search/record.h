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
  std::string change;
  std::string rules;
  std::string signature;  // as a digest
  std::string rival;      // likewise
  Timings timings;
  bool won = false;
  std::string failure;  // why it has no timings
  /// Of the budget, since the record before; and the part of that which went on compiling.
  double seconds = 0;
  double compile_seconds = 0;
};

using gen::digest;

}  // namespace tilewright::tuning
