// The options of tune.
#pragma once

#include "cli/program_call.h"
#include "cli/program_options.h"

namespace tilewright::cli {

inline constexpr double kMaxBudget = 1e8;

struct TuneOptions : ProgramOptions {
  /// They point into this.
  std::vector<Option> table();

  std::vector<std::string> files;
  std::string shapes;
  bool tunes_machine = false;
  std::string type_list;
  std::string output;
  std::string log;
  std::string report;
  double budget = 60;
  std::int64_t seed = 0;
  std::int64_t threads = 0;
  std::int64_t size = kDefaultExtent;
  std::string key_list;
  std::string shard = "1/1";
  bool merges = false;
  std::string target = gen::host_target();
  std::string isa;
  std::string runner;
  std::string compiler;

  // From the above.
  std::vector<std::string> keys;
  std::vector<gen::MatmulTypes> types;
  std::size_t shard_number = 0;
  std::size_t shard_count = 0;
  /// The options as they were typed.
  std::shared_ptr<const TuneOptions> given;
};

/// With those filled in that follow from others. Throws UsageError.
TuneOptions settled(const TuneOptions& given);

/// So that a search is never lost for want of a place to put it. Throws InputError.
void check_outputs(const TuneOptions& options);

/// The words of the tune command that has these options.
std::vector<std::string> command_words(TuneOptions options);
/// A path that cannot be taken for an option.
std::string positional_word(const std::string& path);

}  // namespace tilewright::cli
