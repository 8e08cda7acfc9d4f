// The [[reduce]] rules of a schedule, for a program's reductions, windows and scans, and its [[convolution]]
// rules. The tables of their keys are in reduce_rules.cpp, and docs/schedules.md explains each.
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

struct ConvolutionRule {
  std::optional<Section> source;
  std::string name;
  std::optional<std::int64_t> least_pixels;
  std::optional<std::int64_t> least_channels;
  std::optional<std::int64_t> most_depth;
  std::optional<std::int64_t> winograd;
  std::optional<bool> by_lines;
};

const schema::Table<ReduceRule>& reduce_key_table();
const schema::Table<ConvolutionRule>& convolution_key_table();

/// These throw ScheduleError.
std::vector<ConvolutionRule> read_convolution_rules(const Section& schedule);
std::vector<ReduceRule> read_reduce_rules(const Section& schedule);

ReduceRule settle_reduce_rule(const ReduceRule& written, const ReduceRule& defaults);

}  // namespace tilewright::gen
