#include "tuning/families/box.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>

namespace tilewright::tuning {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::Loop;
using detail::MatmulRule;
using std::int64_t;

/// The forms of the box that a condition takes.
std::uint8_t forms_taken(std::uint8_t forms, bool is_vector, std::uint8_t condition) {
  return is_vector && (condition & detail::kTransposed) != 0 ? forms & (condition | detail::kPlain)
                                                             : forms & condition;
}

/// Nothing if the rule matches no shape of the box.
std::optional<Box> part_matched(Box box, const MatmulRule& rule) {
  box.lhs = forms_taken(box.lhs, box.has_vector_lhs(), rule.when_lhs);
  box.rhs = forms_taken(box.rhs, box.has_vector_rhs(), rule.when_rhs);
  for (const Loop loop : {kM, kN, kK}) {
    box.least[loop] = std::max(box.least[loop], rule.when[loop].least);
    box.most[loop] = std::min(box.most[loop], rule.when[loop].most);
    if (box.least[loop] > box.most[loop]) return std::nullopt;
  }
  return box.lhs != 0 && box.rhs != 0 ? std::optional(box) : std::nullopt;
}

/// Cuts along one face of `part`: the one that leaves the most of the box in one piece outside it.
std::array<Box, 2> cut_towards(const Box& box, const Box& part) {
  if (part.rhs != box.rhs) return box.cut_forms(&Box::rhs);
  if (part.lhs != box.lhs) return box.cut_forms(&Box::lhs);
  std::array<Box, 2> best = {};
  double most_outside = 0;
  for (const Loop loop : {kM, kN, kK}) {
    for (const int outer : {0, 1}) {
      const std::array<Box, 2> parts =
          box.cut_after(loop, outer == 0 ? part.least[loop] - 1 : part.most[loop]);
      const double outside = parts[outer].octaves(loop) / box.octaves(loop);
      if (outside > most_outside) std::tie(best, most_outside) = std::tie(parts, outside);
    }
  }
  return best;
}

/// Nothing unless the two together are a box, with `second` after `first`.
std::optional<Box> joined(const Box& first, const Box& second) {
  const Box both = {first.least, second.most, static_cast<std::uint8_t>(first.lhs | second.lhs),
                    static_cast<std::uint8_t>(first.rhs | second.rhs)};
  const std::array parts = {first, second};
  for (const Loop loop : {kM, kN, kK}) {
    if (both.cut_after(loop, first.most[loop]) == parts) return both;
  }
  if (both.cut_forms(&Box::lhs) == parts || both.cut_forms(&Box::rhs) == parts) return both;
  return std::nullopt;
}

/// A cut for one rule also goes through the shapes of others, where it may be undone.
void add_joining(std::vector<Box>& boxes, const Box& box) {
  for (auto other = boxes.begin(); other != boxes.end(); ++other) {
    std::optional<Box> both = joined(*other, box);
    if (!both) both = joined(box, *other);
    if (!both) continue;
    boxes.erase(other);
    return add_joining(boxes, *both);
  }
  boxes.push_back(box);
}

void sort_by_rule(const Box& box, std::span<const MatmulRule> rules,
                  std::map<std::size_t, std::vector<Box>>& by_rule) {
  const auto first = std::ranges::find_if(
      rules, [&](const MatmulRule& rule) { return part_matched(box, rule).has_value(); });
  const Box part = first == rules.end() ? box : *part_matched(box, *first);
  if (part == box) return add_joining(by_rule[first - rules.begin()], box);
  for (const Box& smaller : cut_towards(box, part)) sort_by_rule(smaller, rules, by_rule);
}

}  // namespace

double Box::members() const {
  double count = 1;
  for (const Loop loop : {kM, kN, kK}) count *= static_cast<double>(most[loop] - least[loop] + 1);
  return count;
}

double Box::octaves(Loop loop) const {
  return std::log2(static_cast<double>(most[loop] + 1) / static_cast<double>(least[loop]));
}

Loop Box::widest() const {
  return std::ranges::max({kM, kN, kK}, {},
                          [&](Loop loop) { return least[loop] < most[loop] ? octaves(loop) : 0; });
}

double Box::volume() const {
  double product = std::popcount(lhs) * std::popcount(rhs);
  for (const Loop loop : {kM, kN, kK}) product *= least[loop] <= most[loop] ? octaves(loop) : 0;
  return product;
}

bool Box::contains(const MatmulShape& shape) const {
  const Sizes sizes = shape.sizes();
  const auto is_within = [&](Loop loop) { return least[loop] <= sizes[loop] && sizes[loop] <= most[loop]; };
  return is_within(kM) && is_within(kN) && is_within(kK) && (lhs & shape.lhs) != 0 && (rhs & shape.rhs) != 0;
}

std::array<Box, 2> Box::cut_after(Loop loop, int64_t size) const {
  std::array parts = {*this, *this};
  parts[0].most[loop] = size;
  parts[1].least[loop] = size + 1;
  return parts;
}

std::array<Box, 2> Box::halves() const {
  const Loop loop = widest();
  const double middle =
      std::exp2(std::round(std::log2(static_cast<double>(least[loop])) + octaves(loop) / 2));
  return cut_after(loop, std::clamp(static_cast<int64_t>(middle), least[loop], most[loop] - 1));
}

std::array<Box, 2> Box::cut_forms(std::uint8_t Box::* input) const {
  std::array parts = {*this, *this};
  parts[0].*input = 1U << std::countr_zero(this->*input);
  parts[1].*input ^= parts[0].*input;
  return parts;
}

std::vector<Box> cut_by_rules(const Box& box, std::span<const MatmulRule> rules) {
  std::map<std::size_t, std::vector<Box>> by_rule;
  sort_by_rule(box, rules, by_rule);
  std::vector<Box> boxes;
  for (const auto& [rule, parts] : by_rule) boxes.insert(boxes.end(), parts.begin(), parts.end());
  return boxes;
}

}  // namespace tilewright::tuning
