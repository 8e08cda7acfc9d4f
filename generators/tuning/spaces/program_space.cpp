#include "tuning/spaces/program_space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "rules/map_rules.h"
#include "rules/schedule_file.h"

namespace tilewright::tuning {
namespace {

using std::int64_t;

/// A rule's header and its `when`, which no change touches.
std::string heading_of(const std::string& rule) {
  return rule.substr(0, rule.find('\n', rule.find('\n') + 1));
}

/// Tiling a map only adds copies, so what is left to choose is its unrolling and its threads.
class MapSpace : public Space {
 public:
  MapSpace(std::string name, int64_t elements, int unroll, int64_t grain, int threads)
      : name_(std::move(name)), elements_(elements), threads_(threads), start_(text(unroll, grain)) {}

  std::string start() const override { return start_; }
  std::vector<Knob> knobs() const override { return {{"unroll", true}, {"threads"}}; }

  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override {
    const gen::MapRule now = gen::read_map_rules(gen::parse_rules(rules)).at(0);
    std::vector<Change> changes;
    const auto add = [&](const std::string& label, const std::string& changed) {
      changes.push_back({label, [changed] { return changed; }});
    };
    for (const int unroll : knob == 0 ? std::vector{4, 2, 1, 8} : std::vector<int>())
      add(fmt::format("unroll = {}", unroll), text(unroll, *now.thread_grain));
    for (int count = threads_; knob == 1 && count > 0; count /= 2)
      add(fmt::format("threads = {}", count), text(*now.unroll, std::max<int64_t>(elements_ / count, 1)));
    return changes;
  }

  std::optional<std::string> signature(const std::string& rules) const override {
    const gen::MapRule rule = gen::read_map_rules(gen::parse_rules(rules)).at(0);
    return text(*rule.unroll, std::clamp<int64_t>(elements_ / *rule.thread_grain, 1, threads_));
  }

 private:
  std::string text(int64_t unroll, int64_t grain) const {
    gen::MapRule rule;
    rule.name = name_;
    rule.unroll = unroll;
    rule.thread_grain = grain;
    return gen::map_key_table().write(rule);
  }

  std::string name_;
  int64_t elements_;
  int threads_;
  std::string start_;
};

}  // namespace

void ProgramSpace::add(const std::string& name, std::unique_ptr<Space> operation, double share) {
  const std::string start = operation->start();
  const auto [entry, is_new] = by_heading_.try_emplace(heading_of(start), sites_.size());
  if (!is_new) {
    sites_[entry->second].share += share;
    return;
  }
  for (std::size_t knob = 0; knob < operation->knobs().size(); ++knob)
    knobs_.emplace_back(sites_.size(), knob);
  const std::optional<std::string> signature = operation->signature(start);
  sites_.push_back({name, std::move(operation), share, signature});
}

void ProgramSpace::add_map(const std::string& name, int64_t elements, int unroll, int64_t thread_grain,
                           int threads, double share) {
  add(name, std::make_unique<MapSpace>(name, elements, unroll, thread_grain, threads), share);
}

std::vector<Knob> ProgramSpace::knobs() const {
  std::vector<Knob> knobs;
  for (const Site& site : sites_) {
    for (const Knob& knob : site.space->knobs()) knobs.push_back({knob.key, knob.needs_kernels, site.share});
  }
  return knobs;
}

std::vector<std::string> ProgramSpace::split(const std::string& rules) const {
  std::vector<std::string> parts(sites_.size());
  for (std::size_t first = 0; first < rules.size();) {
    const std::size_t end = std::min(rules.find("\n[[", first), rules.size() - 1) + 1;
    const std::string rule = rules.substr(first, end - first);
    parts[by_heading_.at(heading_of(rule))] = rule;
    first = end;
  }
  return parts;
}

std::vector<Change> ProgramSpace::changes(std::size_t knob, const std::string& rules) const {
  const std::size_t number = knobs_[knob].first;
  const Site& site = sites_[number];
  const std::string rule = split(rules)[number];
  const auto others = std::make_shared<const std::string>(rules);
  std::vector<Change> changes =
      site.space->changes(knobs_[knob].second, rule.empty() ? site.space->start() : rule);
  for (Change& change : changes) {
    change = {site.name + ": " + change.label, [this, others, number, changed = change.rules] {
                std::vector<std::string> parts = split(*others);
                parts[number] = changed();
                return fmt::format("{}", fmt::join(parts, ""));
              }};
  }
  return changes;
}

std::optional<std::string> ProgramSpace::signature(const std::string& rules) const {
  const std::vector<std::string> parts = split(rules);
  std::string joined;
  for (std::size_t number = 0; number < parts.size(); ++number) {
    if (parts[number].empty()) continue;
    const std::optional<std::string> signature = sites_[number].space->signature(parts[number]);
    if (!signature) return std::nullopt;
    if (signature != sites_[number].start_signature) joined += *signature;
  }
  return joined;
}

}  // namespace tilewright::tuning
