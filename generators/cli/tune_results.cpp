#include "cli/tune_results.h"

#include <fmt/format.h>

#include "files/files.h"
#include "host/process.h"
#include "rules/move_rules.h"
#include "tuning/log.h"
#include "tuning/report/plot.h"
#include "tuning/report/report.h"
#include "tuning/report/schedule_text.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;
using tuning::Job;
using tuning::Record;
using tuning::Summary;
using Words = std::vector<std::string>;

std::string step(std::string_view purpose, Words command) {
  std::ranges::transform(command, command.begin(), host::shell_word);
  return fmt::format("{}:\n  {}\n", purpose, fmt::join(command, " "));
}

/// How to get the rules that won into an app.
std::string steps_to_use(const TuneOptions& options, const tuning::Setup& setup,
                         std::span<const Summary> summaries) {
  const auto has_tuned = [&](bool program) {
    return std::ranges::any_of(summaries, [&](const Summary& each) {
      return each.is_tuned() && each.name.starts_with('@') == program;
    });
  };
  const auto with_schedule = [&](Words command, const char* suffix) {
    command.insert(command.end(), {"--schedule", options.output, "-o",
                                   fs::path(options.output).replace_extension().string() + suffix});
    if (setup.target != gen::host_target()) command.insert(command.end(), {"--target", setup.target});
    return command;
  };
  std::string text;
  if (has_tuned(true)) {
    // A log does not say which file its program was read from.
    Words compile = {"tilewright", "compile",
                     options.merges ? "PROGRAM.mlir" : positional_word(options.files[0])};
    if (!options.function.empty()) compile.insert(compile.end(), {"--function", options.function});
    for (const std::string& dimension : options.dimensions)
      compile.insert(compile.end(), {"--dim", dimension});
    if (options.quantizes_activations) compile.emplace_back("--quantize-activations");
    text += step("To compile the program with these rules", with_schedule(compile, "-program"));
  }
  if (has_tuned(false))
    text += step("To build a library with these rules", with_schedule({"tilewright", "library"}, "-library"));
  return text;
}

std::string next_steps(const TuneOptions& options, const tuning::Setup& setup,
                       std::span<const Summary> summaries) {
  const bool is_shard = options.shard_count > 1 && !options.merges;
  std::string text = is_shard ? "" : steps_to_use(options, setup, summaries);
  const bool is_busy = std::ranges::any_of(summaries, &Summary::is_busy);
  if (options.merges) {
    if (is_busy)
      return text + "Run the shards that were busy again when their machines are quiet, and merge again.\n";
    return text.empty()
               ? "Nothing was tuned. To search for longer, run the shards again with a larger --budget.\n"
               : text;
  }
  TuneOptions again = *options.given;
  if (is_busy) {
    text += step("To repeat the searches that were busy, when the machine is quiet", command_words(again));
  } else if ((text.empty() && !is_shard) ||
             std::ranges::any_of(summaries, [](const Summary& each) { return each.records.empty(); })) {
    again.budget = std::min(2 * again.budget, kMaxBudget);
    text += step("To search for longer", command_words(again));
  }
  if (!is_shard) return text;
  TuneOptions merging;
  merging.merges = true;
  merging.files = {options.log};
  merging.schedule_path = options.schedule_path;
  merging.output = "merged.toml";
  return text + step("When all shards have finished, add the logs of the others to", command_words(merging));
}

}  // namespace

Start::Start(const std::string& path) {
  if (path.empty()) return;
  const std::string text = gen::read_file(path, gen::kMaxScheduleBytes);
  const gen::Section file = gen::parse_schedule(text, path);
  schedule = gen::Schedule(file);
  gen::read_walk_keys(file);
  folder.tuned.insert(folder.tuned.begin(), file);
  rules = tuning::rules_of_schedule(text, path);
}

void write_results(const TuneOptions& options, const Start& start, const tuning::Setup& setup,
                   const std::vector<Job>& jobs, const std::vector<Record>& records) {
  const std::vector<Summary> summaries = tuning::summarize(jobs, records);
  const std::string schedule = tuning::schedule_text(setup, summaries, start.rules);
  const std::string next = next_steps(options, setup, summaries);
  const bool is_svg = gen::to_lower(fs::path(options.report).extension().string()) == ".svg";
  gen::OutputFiles files;
  files.write(options.output, {schedule});
  files.write(options.report,
              {is_svg ? tuning::plot_svg(summaries) : tuning::report_html(setup, summaries, next, schedule)});
  files.commit();
  fmt::print("{}\n{}", tuning::table_text(setup, summaries), next);
}

std::vector<Record> records_for(const tuning::Setup& setup, std::vector<Record> records,
                                const std::string& path) {
  const auto other =
      std::ranges::find_if(records, [&](const Record& record) { return record.setup != setup; });
  if (other == records.end()) return records;
  const std::string difference = other->setup.difference(setup);
  const std::size_t count =
      std::erase_if(records, [&](const Record& record) { return record.setup != setup; });
  fmt::print(stderr, "{}: leaving out {} measurements that differ in {}\n", path, count, difference);
  return records;
}

void merge(const TuneOptions& options, const Start& start) {
  std::vector<Record> records;
  for (const std::string& path : options.files) {
    const std::vector<Record> all = tuning::read_log(path);
    if (all.empty()) throw gen::InputError(path + ": error: this log has no measurements");
    const tuning::Setup& setup = all.back().setup;
    if (!records.empty() && setup != records[0].setup)
      throw gen::InputError(fmt::format("{}: error: it cannot be merged with {}, as they differ in {}", path,
                                        options.files[0], setup.difference(records[0].setup)));
    if (setup.start != start.digest())
      throw gen::InputError(
          path +
          ": error: --merge needs the --schedule that this search started from, and none if it had none");
    std::ranges::move(records_for(setup, all, path), std::back_inserter(records));
  }
  const auto identity = [](const Record& record) {
    return fmt::format("{} {} {}", record.job, record.signature, record.seconds);
  };
  std::set<std::string> seen;
  std::erase_if(records, [&](const Record& record) { return !seen.insert(identity(record)).second; });
  tuning::Log log(options.log);
  for (const Record& record : log.records) seen.erase(identity(record));
  std::vector<Job> jobs;
  for (const Record& record : records) {
    if (seen.contains(identity(record))) log.append(record);
    if (std::ranges::count(jobs, record.job, &Job::id) == 0) jobs.push_back({record.job, record.name});
  }
  write_results(options, start, records[0].setup, jobs, records);
}

}  // namespace tilewright::cli
