// Chooses what to try next: a hill climb that learns which changes lose.
//
// It first takes single changes to the best rules so far, in the order that the space gives them, and puts
// off a change that has lost before. Among these come random ones that start from a near miss or change
// several knobs, since a tile may pay only with its own blocks. When neither finds anything new, it lists the
// rest of the space.
#pragma once

#include <deque>
#include <map>
#include <random>
#include <set>

#include "tuning/search/record.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

struct Proposal {
  std::string change;
  std::string rules;
  std::string signature;  // as a digest
};

class Search {
 public:
  /// With no `keys`, every knob is turned.
  Search(const Space& space, const std::vector<std::string>& keys, std::uint64_t seed);

  const Proposal& start() const { return start_; }
  const Proposal& best() const { return best_; }

  /// Takes a trial, whether it has just been made or comes from the log.
  void learn(const Record& trial);

  /// Takes a trial of a similar job. Changes that won there come sooner, and those that lost come later.
  void take_hint(const Record& trial);

  /// Knobs that need new kernels are put off by `compile_cost`, in places of a knob's list of changes. It
  /// returns soon, with nothing if it has to be asked again.
  std::optional<Proposal> propose(double compile_cost);

  /// Whether every schedule in the space has been tried.
  bool is_exhausted() const { return is_exhausted_; }

 private:
  struct Step {
    Change change;
    std::size_t knob;
    std::size_t rank;
    double jitter;
  };

  std::optional<Proposal> if_new(const std::string& change, const std::string& rules);
  double cost(const Step& step) const;
  std::optional<Proposal> next_step(double compile_cost);
  std::optional<Proposal> random_jump(double compile_cost);
  std::optional<Proposal> second_chance();
  std::optional<Proposal> next_unlisted();
  void move_to(const Proposal& best);
  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  const Space& space_;
  std::vector<Knob> knobs_;
  std::vector<std::size_t> turned_;
  std::mt19937_64 random_;
  Proposal start_;
  Proposal best_;

  std::set<std::string> tried_;             // signatures
  std::set<std::string> examined_;          // digests of rules that are known to give nothing new
  std::map<std::string, double> losses_;    // by the label of a change
  std::map<std::string, double> hints_;     // likewise, in places of a knob's list
  std::optional<std::vector<Step>> steps_;  // from best_, once they are listed
  double last_cost_ = 0;
  /// Those that lost narrowly to best_, with their speedups.
  std::multimap<double, Proposal, std::greater<>> near_misses_;
  std::set<std::string> retried_;
  /// Earlier bests, each with the trial after which it is due to meet best_ again.
  std::deque<std::pair<int, Proposal>> rematches_;
  int trials_ = 0;
  int wins_ = 0;

  std::deque<std::string> unexpanded_;  // rules that were tried, and whose changes have not all been
  std::deque<Change> unlisted_;
  int fruitless_jumps_ = 0;
  bool is_exhausted_ = false;
};

}  // namespace tilewright::tuning
