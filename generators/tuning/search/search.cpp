#include "tuning/search/search.h"

#include <algorithm>
#include <cmath>

#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

constexpr double kNearMiss = 0.93;
constexpr int kRematchDelay = 4;
/// After so many jumps in a row have led to nothing new, listing is quicker.
constexpr int kMostFruitlessJumps = 100;

}  // namespace

Search::Search(const Space& space, const std::vector<std::string>& keys, std::uint64_t seed)
    : space_(space), knobs_(space.knobs()), random_(seed) {
  for (std::size_t knob = 0; knob < knobs_.size(); ++knob) {
    if (keys.empty() || std::ranges::count(keys, knobs_[knob].key) != 0) turned_.push_back(knob);
  }
  const std::string rules = space.start();
  best_ = start_ = {"", rules, digest(space.signature(rules).value_or(rules))};
  tried_.insert(start_.signature);
  unexpanded_.push_back(rules);
}

/// Noise comes in spells that can last a whole trial, so a win is put to the test again a little later.
/// Several false ones can also add up to less than the start.
void Search::move_to(const Proposal& best) {
  const auto call_back = [&](Proposal earlier, int delay) {
    earlier.change = "rematch";
    rematches_.emplace_back(trials_ + delay, earlier);
  };
  if (best.change != "rematch") call_back(best_, kRematchDelay);
  if (++wins_ % 3 == 0) call_back(start_, 2 * kRematchDelay);
  best_ = best;
  steps_.reset();
  near_misses_.clear();
  last_cost_ = 0;
  fruitless_jumps_ = 0;
}

void Search::learn(const Record& trial) {
  const Proposal proposal = {trial.change, trial.rules, trial.signature};
  ++trials_;
  std::erase_if(rematches_, [&](const auto& rematch) { return rematch.second.signature == trial.signature; });
  if (!tried_.insert(trial.signature).second) {
    retried_.insert(trial.signature);
  } else if (trial.failure.empty()) {
    unexpanded_.push_back(trial.rules);
  }
  // A merged log also holds the trials of climbs that went another way.
  if (trial.rival != best_.signature) return;
  hints_.erase(trial.change);
  if (trial.won) return move_to(proposal);
  const double ratio = speedup(trial.timings);
  losses_[trial.change] += 3 + 40 * std::clamp(1 - ratio, 0.0, 0.4);
  if (ratio > kNearMiss) near_misses_.emplace(ratio, proposal);
}

void Search::take_hint(const Record& trial) {
  // Most changes lose, so one win says more than several losses.
  double& hint = hints_[trial.change];
  hint = std::clamp(hint + (trial.won ? -2 : 0.25), -4.0, 4.0);
}

std::optional<Proposal> Search::if_new(const std::string& change, const std::string& rules) {
  if (examined_.contains(digest(rules))) return std::nullopt;
  const std::optional<std::string> signature = space_.signature(rules);
  if (signature && !tried_.contains(digest(*signature))) return Proposal{change, rules, digest(*signature)};
  examined_.insert(digest(rules));
  return std::nullopt;
}

double Search::cost(const Step& step) const {
  const auto noted = [&](const std::map<std::string, double>& by_label) {
    const auto found = by_label.find(step.change.label);
    return found != by_label.end() ? found->second : 0;
  };
  return (static_cast<double>(step.rank) + step.jitter + noted(losses_) + noted(hints_)) /
         std::sqrt(knobs_[step.knob].share);
}

std::optional<Proposal> Search::next_step(double compile_cost) {
  if (!steps_) {
    steps_.emplace();
    for (const std::size_t knob : turned_) {
      std::size_t rank = 0;
      for (Change& change : space_.changes(knob, best_.rules))
        steps_->push_back({std::move(change), knob, rank++, 0.1 + uniform()});
    }
    std::ranges::sort(*steps_, {}, [&](const Step& step) { return cost(step); });
  }
  while (!steps_->empty()) {
    auto step = steps_->begin();
    const auto cheap =
        std::ranges::find_if(*steps_, [&](const Step& each) { return !knobs_[each.knob].needs_kernels; });
    if (cheap != steps_->end() && cost(*cheap) < cost(*step) + compile_cost) step = cheap;
    last_cost_ = cost(*step);
    std::optional<Proposal> proposal = if_new(step->change.label, step->change.rules());
    steps_->erase(step);
    if (proposal) return proposal;
  }
  return std::nullopt;
}

std::optional<Proposal> Search::random_jump(double compile_cost) {
  const auto favouring_first = [&](std::size_t count) {
    return static_cast<std::size_t>(uniform() * uniform() * static_cast<double>(count));
  };
  std::string rules = best_.rules;
  std::string label;
  int turns = uniform() < 0.7 ? 2 : 3;
  if (!near_misses_.empty() && uniform() < 0.5) {
    const Proposal& miss =
        std::next(near_misses_.begin(), static_cast<int>(favouring_first(near_misses_.size())))->second;
    rules = miss.rules;
    label = miss.change;
    --turns;
  }
  std::vector<double> shares;
  for (const std::size_t knob : turned_)
    shares.push_back(knobs_[knob].share / (knobs_[knob].needs_kernels ? 1 + compile_cost : 1));
  std::discrete_distribution<std::size_t> any_knob(shares.begin(), shares.end());
  for (int attempt = 0; turns > 0 && attempt < 12 && !turned_.empty(); ++attempt) {
    const std::vector<Change> changes = space_.changes(turned_[any_knob(random_)], rules);
    if (changes.empty()) continue;
    const Change& change = changes[favouring_first(changes.size())];
    const auto loss = losses_.find(change.label);
    if (loss != losses_.end() && uniform() * loss->second * loss->second > 25) continue;
    std::string changed = change.rules();
    if (!space_.signature(changed)) continue;
    rules = std::move(changed);
    label += (label.empty() ? "" : ", ") + change.label;
    --turns;
  }
  std::optional<Proposal> proposal = if_new(label, rules);
  fruitless_jumps_ = proposal ? 0 : fruitless_jumps_ + 1;
  return proposal;
}

/// A trial that ended undecided may have hidden a small gain in its noise.
std::optional<Proposal> Search::second_chance() {
  for (const auto& [due, earlier] : rematches_) {
    if (due <= trials_ && earlier.signature != best_.signature) return earlier;
  }
  for (const auto& [ratio, miss] : near_misses_) {
    if (ratio > 1.01 && !retried_.contains(miss.signature)) return miss;
  }
  return std::nullopt;
}

std::optional<Proposal> Search::next_unlisted() {
  if (unlisted_.empty() && !unexpanded_.empty()) {
    for (const std::size_t knob : turned_)
      std::ranges::move(space_.changes(knob, unexpanded_.front()), std::back_inserter(unlisted_));
    unexpanded_.pop_front();
  }
  while (!unlisted_.empty()) {
    std::optional<Proposal> proposal =
        if_new("from the list: " + unlisted_.front().label, unlisted_.front().rules());
    unlisted_.pop_front();
    if (proposal) return proposal;
  }
  is_exhausted_ = unexpanded_.empty();
  return std::nullopt;
}

std::optional<Proposal> Search::propose(double compile_cost) {
  std::optional<Proposal> proposal = second_chance();
  const bool may_jump = fruitless_jumps_ < kMostFruitlessJumps;
  // The less the single changes promise, the more often a jump is worth its time.
  if (!proposal && may_jump && uniform() < std::min(last_cost_ / 16, 0.6))
    proposal = random_jump(compile_cost);
  if (!proposal) proposal = next_step(compile_cost);
  if (!proposal && may_jump) return random_jump(compile_cost);

  return proposal ? proposal : next_unlisted();
}

}  // namespace tilewright::tuning
