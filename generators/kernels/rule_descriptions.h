// Writes what an app is told of the rules in a unit's table, as C++ initializers of tilewright_rule.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "rules/schedule_file.h"

namespace tilewright::gen {

class RuleDescriptions {
 public:
  explicit RuleDescriptions(const ScheduleFolder& schedules) : tuned_files_(schedules.tuned) {}

  /// Returns the initializer for `rule`. `write` gives the rule as its table of keys writes it. It is not
  /// called for a rule that has been added before.
  const std::string& add(const Section& rule, const std::function<std::string()>& write);

  /// The tuned ones among those added, each once, in the order in which they are tried.
  std::vector<Section> tuned_rules() const;
  /// Appends an array of them to `source`, and returns what a span of it is initialized with.
  std::string define_tuned(std::string& source) const;

 private:
  struct Description {
    Section rule;
    bool is_tuned;
    std::string initializer;
  };

  std::vector<Section> tuned_files_;
  /// By the file's place among the tuned ones, its name, and the line and column.
  std::map<std::tuple<std::ptrdiff_t, std::string, int, int>, Description> descriptions_;
};

}  // namespace tilewright::gen
