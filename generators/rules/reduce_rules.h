// The [[reduce]] rules of a schedule, for a program's reductions, windows and scans. The table of their keys
// is in reduce_rules.cpp, and docs/schedules.md explains each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/key_table.h"

namespace tilewright::gen {

/// A rule as its file spells it. Once it is settled, it has every key but its conditions.
struct ReduceRule {
  std::optional<Section> source;
  std::string name;
  std::optional<std::int64_t> chains;
  std::optional<std::int64_t> unroll;
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> block;
  std::optional<std::int64_t> matmul_block;
  std::optional<std::int64_t> least_rows;
  std::optional<std::int64_t> thread_grain;
};

const schema::Table<ReduceRule>& reduce_key_table();

/// Throws ScheduleError.
std::vector<ReduceRule> read_reduce_rules(const Section& schedule);

ReduceRule settle_reduce_rule(const ReduceRule& written, const ReduceRule& defaults);

}  // namespace tilewright::gen
