#include "tuning/spaces/reduce_space.h"

#include <fmt/format.h>

#include <algorithm>

#include "rules/schedule_file.h"

namespace tilewright::tuning {

using gen::ReduceRule;

ReduceSpace::ReduceSpace(const gen::Step& step, ReduceRule start, std::int64_t elements, int threads)
    : start_(std::move(start)), elements_(elements), threads_(threads) {
  start_.name = step.origin.name;
  const Key chains = {"chains", &ReduceRule::chains, {2, 4, 8, 1}};
  if (const auto* loop = std::get_if<gen::LoopStep>(&step.action)) {
    const bool multiplies = std::ranges::any_of(loop->steps, [](const gen::Step& each) {
      return std::holds_alternative<gen::MatmulStep>(each.action);
    });
    const auto member = multiplies ? &ReduceRule::matmul_block : &ReduceRule::block;
    const std::int64_t now = *(start_.*member);
    keys_ = {{"block", member, {now / 2, now * 2, now / 4, now * 4}}, chains};
  } else if (const auto kind = std::get<gen::MapStep>(step.action).reduction->kind;
             kind == gen::Reduction::Kind::along) {
    keys_ = {chains};
  } else if (kind == gen::Reduction::Kind::across) {
    keys_ = {{"rows", &ReduceRule::rows, {4, 2, 8, 14, 1}}, {"unroll", &ReduceRule::unroll, {2, 1, 4}}};
  }
  Key& grain = keys_.emplace_back("threads", &ReduceRule::thread_grain);
  for (int count = threads; count > 0; count /= 2) grain.values.push_back(elements / count);
}

std::vector<Knob> ReduceSpace::knobs() const {
  std::vector<Knob> knobs;
  for (const Key& key : keys_) knobs.push_back({key.name, key.member != &ReduceRule::thread_grain});
  return knobs;
}

std::vector<Change> ReduceSpace::changes(std::size_t knob, const std::string& rules) const {
  ReduceRule rule = gen::read_reduce_rules(gen::parse_rules(rules)).at(0);
  const Key& key = keys_[knob];
  std::vector<Change> changes;
  for (const std::int64_t value : key.values) {
    rule.*key.member = std::clamp<std::int64_t>(value, 1, INT32_MAX);
    changes.push_back({fmt::format("{} = {}", key.name, value),
                       [text = gen::reduce_key_table().write(rule)] { return text; }});
  }
  return changes;
}

std::optional<std::string> ReduceSpace::signature(const std::string& rules) const {
  ReduceRule rule = gen::read_reduce_rules(gen::parse_rules(rules)).at(0);
  rule.thread_grain = std::clamp<std::int64_t>(elements_ / *rule.thread_grain, 1, threads_);
  return gen::reduce_key_table().write(rule);
}

}  // namespace tilewright::tuning
