// The schedules of a whole program: at most one rule for each of its named operations. It starts with none.
#pragma once

#include <map>
#include <memory>

#include "tuning/spaces/space.h"

namespace tilewright::tuning {

class ProgramSpace : public Space {
 public:
  /// `share` is the operation's part of the program's work. One that the same `when` picks out as an earlier
  /// one only adds to that one's share.
  void add(const std::string& name, std::unique_ptr<Space> operation, double share);
  /// Adds an elementwise operation of `elements`, which now runs with these keys.
  void add_map(const std::string& name, std::int64_t elements, int unroll, std::int64_t thread_grain,
               int threads, double share);

  bool is_empty() const { return sites_.empty(); }

  std::string start() const override { return ""; }
  std::vector<Knob> knobs() const override;
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override;
  std::optional<std::string> signature(const std::string& rules) const override;

 private:
  struct Site {
    std::string name;
    std::unique_ptr<Space> space;
    double share;
    std::optional<std::string> start_signature;
  };

  /// A rule for each site, or an empty string.
  std::vector<std::string> split(const std::string& rules) const;

  std::vector<Site> sites_;
  std::map<std::string, std::size_t> by_heading_;
  std::vector<std::pair<std::size_t, std::size_t>> knobs_;  // a site, and one of its own
};

}  // namespace tilewright::tuning
