// The files that tune writes at its end, from the records of its own search or from those of merged logs.
#pragma once

#include "cli/tune_options.h"
#include "tuning/search/session.h"

namespace tilewright::cli {

/// The --schedule that a search starts from.
struct Start {
  /// With no path, it is the stock rules. Throws ScheduleError and InputError.
  explicit Start(const std::string& path);

  std::string digest() const { return rules.empty() ? "" : tuning::digest(rules); }

  gen::Schedule schedule;
  gen::ScheduleFolder folder = gen::stock_folder();
  std::string rules;
};

/// Writes the schedule and the report, and prints the table and the command to run next.
void write_results(const TuneOptions& options, const Start& start, const tuning::Setup& setup,
                   const std::vector<tuning::Job>& jobs, const std::vector<tuning::Record>& records);

/// Those that were measured as `setup` says, which the user is told if that is not all.
std::vector<tuning::Record> records_for(const tuning::Setup& setup, std::vector<tuning::Record> records,
                                        const std::string& path);

/// Does all that --merge does.
void merge(const TuneOptions& options, const Start& start);

}  // namespace tilewright::cli
