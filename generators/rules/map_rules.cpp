#include "rules/map_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "rules/element.h"
#include "rules/matmul_keys.h"

namespace tilewright::gen {
namespace {

using detail::PackLevel;
using std::int64_t;

void read_map_conditions(const Section& when, MapRule& rule) {
  when.allow_only({"types", "name"});
  rule.name = when.text("name").value_or("");
  for (const std::string& word : when.texts("types").value_or(std::vector<std::string>{})) {
    rule.types.push_back(to_lower(word));
    if (element_named(rule.types.back())) continue;
    when.place("types").fail(
        fmt::format(R"(types has "{}", but takes the result's type, such as "f32")", word));
  }
}

std::optional<PackLevel> read_level(const Section& rule, std::string_view key) {
  const std::optional<Section> operand = rule.table(key);
  if (!operand) return std::nullopt;
  operand->allow_only({"pack"});
  const std::optional<int> level = operand->choice("pack", {"edges", "tile", "block", "whole"});
  return level ? std::optional(static_cast<PackLevel>(*level)) : std::nullopt;
}

MapRule read_map_rule(const Section& section) {
  section.allow_only({"when", "tile", "block", "lhs", "rhs", "ins", "out", "unroll", "threads"});
  MapRule rule;
  rule.source = section;
  if (const auto when = section.table("when")) read_map_conditions(*when, rule);
  rule.tile = section.integers("tile", 0, kMaxTileExtent).value_or(rule.tile);
  rule.block = section.integers("block", 0, INT32_MAX).value_or(rule.block);
  if (!rule.tile.empty() && !rule.block.empty() && rule.tile.size() != rule.block.size()) {
    section.place("block").fail(
        fmt::format("block has {} sizes, but tile has {}", rule.block.size(), rule.tile.size()));
  }
  rule.lhs = read_level(section, "lhs");
  rule.rhs = read_level(section, "rhs");
  rule.ins = read_level(section, "ins");
  rule.out = read_level(section, "out");
  rule.unroll = section.integer("unroll", 1, 16);
  if (const auto threads = section.table("threads")) {
    threads->allow_only({"grain"});
    rule.thread_grain = threads->integer("grain", 1, int64_t{1} << 60);
  }
  return rule;
}

void check_tile_bound(const MapRule& rule, const MapSchedule& schedule, const std::vector<int64_t>& extents,
                      const std::vector<int>& loops, std::string_view operand) {
  int64_t elements = 1;
  for (const int loop : loops) {
    const int64_t bound = schedule.tile[loop] != 0 ? schedule.tile[loop] : extents[loop];
    if (bound < 0) {
      rule.source->place("tile").fail(fmt::format(
          R"({} has pack = "tile", but loop {} is untiled and dynamic, so it has no static bound)", operand,
          loop));
    }
    if (bound > kMaxTileElements / elements) {
      rule.source->place("tile").fail(fmt::format("a tile may have at most {} elements", kMaxTileElements));
    }
    elements *= std::max<int64_t>(bound, 1);
  }
}

}  // namespace

std::vector<MapRule> read_map_rules(const Section& schedule) {
  std::vector<MapRule> rules;
  for (const Section& section : schedule.tables("map")) rules.push_back(read_map_rule(section));
  return rules;
}

MapSchedule settle_map_rule(const MapRule& rule, const MapRule& defaults, const std::vector<int64_t>& extents,
                            const std::vector<std::vector<int>>& loops_of_inputs) {
  MapSchedule schedule = {rule.tile,
                          rule.block,
                          {rule.out.value_or(PackLevel::edges)},
                          static_cast<int>(rule.unroll.value_or(defaults.unroll.value_or(1))),
                          rule.thread_grain.value_or(defaults.thread_grain.value_or(1))};
  schedule.tile.resize(extents.size());
  schedule.block.resize(extents.size());
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    if (schedule.tile[loop] != 0)
      schedule.block[loop] = detail::round_up(schedule.block[loop], schedule.tile[loop]);
  }
  std::vector<int> all_loops(extents.size());
  std::iota(all_loops.begin(), all_loops.end(), 0);
  if (schedule.levels[0] == PackLevel::tile) check_tile_bound(rule, schedule, extents, all_loops, "out");
  for (std::size_t i = 0; i < loops_of_inputs.size(); ++i) {
    const std::optional<PackLevel> own = i == 0 ? rule.lhs : i == 1 ? rule.rhs : std::nullopt;
    schedule.levels.push_back(own.value_or(rule.ins.value_or(PackLevel::edges)));
    if (schedule.levels.back() != PackLevel::tile) continue;
    check_tile_bound(rule, schedule, extents, loops_of_inputs[i], fmt::format("input {}", i));
  }
  return schedule;
}

}  // namespace tilewright::gen
