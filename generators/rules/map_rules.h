// The [[map]] rules of a schedule, which tile and pad a program's elementwise operations. The table
// of their keys is in map_rules.cpp, and docs/schedules.md explains each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contract/matmul_rule.h"
#include "rules/key_table.h"

namespace tilewright::gen {

/// A rule as its file spells it. An empty list or name is a key that was left out.
struct MapRule {
  std::optional<Section> source;
  std::vector<std::string> types;  // of the result
  std::string name;

  std::vector<std::int64_t> tile;
  std::vector<std::int64_t> block;
  std::optional<detail::PackLevel> lhs;  // the first input
  std::optional<detail::PackLevel> rhs;  // the second
  std::optional<detail::PackLevel> ins;  // any that has no key of its own
  std::optional<detail::PackLevel> out;
  std::optional<std::int64_t> unroll;
  std::optional<std::int64_t> thread_grain;
};

/// A rule with every key settled for one operation.
struct MapSchedule {
  std::vector<std::int64_t> tile;         // for each loop; 0 leaves it whole
  std::vector<std::int64_t> block;        // a multiple of the tile, or 0
  std::vector<detail::PackLevel> levels;  // the result's, and then each input's
  int unroll;
  std::int64_t thread_grain;
};

const schema::Table<MapRule>& map_key_table();

/// Throws ScheduleError for a key that is wrong in itself.
std::vector<MapRule> read_map_rules(const Section& schedule);

/// A negative extent is dynamic. Throws ScheduleError if a tile that is copied has no static bound, or too
/// large a one.
MapSchedule settle_map_rule(const MapRule& written, const MapRule& defaults,
                            const std::vector<std::int64_t>& extents,
                            const std::vector<std::vector<int>>& loops_of_inputs);

}  // namespace tilewright::gen
