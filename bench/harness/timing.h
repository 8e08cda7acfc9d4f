// Checks and times the contenders of one case.
//
// They take turns, so that a change in the machine's speed falls on all of them, and each gets the median of
// its turns. A turn starts once no other thread is running, and repeats the call until it is long enough to
// time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/suite.h"

namespace tilewright::bench {

inline constexpr double kShareOfLimit = 0.85;

struct TurnTaking {
  int turns = 9;
  double turn_seconds = 0.005;
};

struct Timing {
  std::string name;
  Role role = Role::peer;
  std::string kernel;
  /// For one call: the median, and the extremes, of the turns.
  double seconds = 0;
  double fastest_seconds = 0;
  double slowest_seconds = 0;
  bool correct = false;
};

struct Row {
  std::string group;
  std::string name;
  double work = 0;
  std::size_t workspace_bytes = 0;
  std::vector<Timing> timings;

  /// The fastest timing of that name, correct ones first; or null.
  const Timing* column(const std::string& column_name) const;
  /// The fastest correct timing in that role; or null.
  const Timing* fastest(Role role) const;
  /// The other's time divided by ours; nothing unless both exist and are correct.
  std::optional<double> ratio_to(const Timing* other) const;
  /// Whether we reach kShareOfLimit of a limit's rate. Such a case is as fast as can be asked, whatever its
  /// ratio.
  bool is_at_limit() const { return ratio_to(fastest(Role::limit)) >= kShareOfLimit; }
};

Row time_case(const Case& measured, const TurnTaking& turn_taking);

}  // namespace tilewright::bench
