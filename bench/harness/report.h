// One suite's results: a table that grows row by row, a summary under it, and the same as JSON.
#pragma once

#include <string>
#include <vector>

#include "harness/suite.h"
#include "harness/timing.h"
#include "peers/peers.h"

namespace tilewright::bench {

struct Report {
  const Suite& suite;
  Conditions conditions;
  TurnTaking turn_taking;
  std::vector<Library> libraries;
  /// The suite's columns that were asked for.
  std::vector<std::string> columns;
  /// In the suite's unit; 0 if there is none.
  double peak = 0;
  std::vector<Row> rows = {};
};

/// The geometric mean and the worst of the ratios in some rows.
struct Summary {
  std::string label;
  int cases = 0;
  double mean = 0;
  /// At least 95% of the ratios are this or more.
  double fifth_percentile = 0;
  double worst = 0;
  std::string worst_case = {};
  /// How many rows were left out because they are at their limit.
  int cases_at_limit = 0;
};

/// Against the fastest peer, over all rows and then by group; then against each column. Those that no row has
/// a ratio for are left out. Where some rows are at their limit, a summary of the others follows that of all.
std::vector<Summary> summarize(const Report& report);

void print_heading(const Report& report);
void print_row(const Report& report, const Row& row);
void print_summary(const Report& report);

/// The file appears whole or not at all.
void write_json(const Report& report, const std::string& path);

}  // namespace tilewright::bench
