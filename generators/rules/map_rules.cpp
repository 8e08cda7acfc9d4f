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

schema::Kind result_types() {
  std::vector<schema::Word> words;
  for (const Element own : {Element::i1, Element::index}) words.push_back({std::string(name_of(own))});
  for (const detail::TypeRow& row : detail::kTypes) {
    if (element_named(name_of(row.type))) words.push_back({name_of(row.type)});
  }
  return schema::any_of(words, R"(, but takes the result's type, such as "f32")");
}

schema::Rows<MapRule> rows() {
  using namespace schema;
  using enum Inherit;
  using enum Role;
  // clang-format off
  return Rows<MapRule>{
      {.path = "when.types", .kind = result_types(), .role = condition, .member = &MapRule::types},
      {.path = "when.name", .kind = text(), .role = condition, .member = &MapRule::name},
      {.path = "tile", .kind = numbers(0, kMaxTileExtent), .role = kernel, .member = &MapRule::tile},
      {.path = "block", .kind = numbers(0, INT32_MAX), .role = kernel, .member = &MapRule::block},
      {.path = "lhs.pack", .kind = pack_level(), .role = kernel, .member = &MapRule::lhs},
      {.path = "rhs.pack", .kind = pack_level(), .role = kernel, .member = &MapRule::rhs},
      {.path = "ins.pack", .kind = pack_level(), .role = kernel, .member = &MapRule::ins},
      {.path = "out.pack", .kind = pack_level(), .role = kernel, .member = &MapRule::out},
      {.path = "unroll", .kind = number(1, kMaxUnroll), .role = kernel, .inherit = always,
       .member = &MapRule::unroll, .fallback = Value{1}},
      {.path = "threads.grain", .kind = number(1, kMaxThreadGrain), .role = runtime, .inherit = always,
       .member = &MapRule::thread_grain, .fallback = Value{1}},
  };
  // clang-format on
}

MapRule read_map_rule(const Section& section) {
  MapRule rule = map_key_table().read(section);
  rule.source = section;
  if (!rule.tile.empty() && !rule.block.empty() && rule.tile.size() != rule.block.size()) {
    section.place("block").fail(
        fmt::format("block has {} sizes, but tile has {}", rule.block.size(), rule.tile.size()));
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

const schema::Table<MapRule>& map_key_table() {
  static const schema::Table<MapRule> table = {.header = "map", .rows = rows()};
  return table;
}

std::vector<MapRule> read_map_rules(const Section& schedule) {
  std::vector<MapRule> rules;
  for (const Section& section : schedule.tables(map_key_table().header))
    rules.push_back(read_map_rule(section));
  return rules;
}

MapSchedule settle_map_rule(const MapRule& written, const MapRule& defaults,
                            const std::vector<int64_t>& extents,
                            const std::vector<std::vector<int>>& loops_of_inputs) {
  const schema::Table<MapRule>& table = map_key_table();
  const MapRule rule = table.inherit(table.inherit(written, defaults), table.fallbacks());
  MapSchedule schedule = {rule.tile,
                          rule.block,
                          {rule.out.value_or(PackLevel::edges)},
                          static_cast<int>(*rule.unroll),
                          *rule.thread_grain};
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
