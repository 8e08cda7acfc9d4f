// tune: searches for the best schedule for a program or a file of shapes, or merges the logs of such
// searches.
#include <fmt/format.h>

#include <charconv>
#include <ranges>

#include "cli/program_options.h"
#include "files/files.h"
#include "host/system.h"
#include "rules/move_rules.h"
#include "tuning/library_tasks.h"
#include "tuning/log.h"
#include "tuning/measure/device.h"
#include "tuning/program_tasks.h"
#include "tuning/report.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;
using tuning::Job;
using tuning::Record;

constexpr std::size_t kMaxShapeFileBytes = std::size_t{64} << 20;
constexpr double kMaxBudget = 1e8;

struct TuneOptions : ProgramOptions {
  std::vector<std::string> files;
  std::string shapes;
  std::string output;
  std::string log;
  std::string report;
  double budget = 60;
  std::int64_t seed = 0;
  std::int64_t threads = 0;
  std::int64_t size = 128;
  std::string key_list;
  std::string shard = "1/1";
  bool merges = false;
  std::string target = gen::host_target();
  std::string isa;
  std::string runner;
  std::string compiler;

  // From the above.
  std::vector<std::string> keys;
  std::size_t shard_number = 0;
  std::size_t shard_count = 0;
};

void read_keys(TuneOptions& options) {
  const std::string list = gen::to_lower(options.key_list);
  for (const auto word : std::views::split(list, ',')) {
    std::string& key = options.keys.emplace_back(word.begin(), word.end());
    std::erase(key, ' ');
    if (std::ranges::count(tuning::kKeyNames, key) == 0)
      throw UsageError(fmt::format("--keys has '{}', but takes {}", key, fmt::join(tuning::kKeyNames, ", ")));
  }
  std::ranges::sort(options.keys);
}

/// Checks the options, and fills in those that follow from others.
void settle(TuneOptions& options) {
  const auto require = [](bool holds, const char* message) { holds ? void() : throw UsageError(message); };
  require(!options.merges || (options.shapes.empty() && !options.files.empty()),
          "--merge takes logs, and nothing to tune");
  require(options.files.empty() != options.shapes.empty(), "tune takes either a program or --shapes");
  require(options.budget > 0 && options.budget <= kMaxBudget, "--budget takes a positive number of seconds");
  require(options.threads >= 0 && options.threads <= 1024, "--threads takes 1 to 1024, or 0 for the default");
  require(options.size > 0 && options.size <= INT32_MAX, "--size takes a positive extent");
  require(options.target == gen::host_target() || !options.runner.empty(),
          "another --target needs a --runner");
  require(!options.output.empty(), "--output takes a file's name");
  const char* end = options.shard.data() + options.shard.size();
  const char* slash = std::from_chars(options.shard.data(), end, options.shard_number).ptr;
  require(*slash == '/' && std::from_chars(slash + 1, end, options.shard_count).ptr == end &&
              options.shard_number >= 1 && options.shard_number <= options.shard_count,
          "--shard takes I/N, with I from 1 to N");
  read_keys(options);

  std::error_code ignored;
  require(!fs::is_other(options.output, ignored) || (!options.log.empty() && !options.report.empty()),
          "an --output that is a device or a pipe needs a --log and a --report");
  if (options.log.empty()) options.log = fs::path(options.output).replace_extension(".jsonl");
  if (options.report.empty()) options.report = fs::path(options.output).replace_extension(".html");
  const char* cap = std::getenv("TILEWRIGHT_ISA");
  if (options.isa.empty() && cap != nullptr) options.isa = cap;
  options.isa = gen::to_lower(options.isa);
  if (!options.isa.empty() && options.isa != "generic") gen::find_machine(options.target, options.isa);
  if (options.threads == 0 && std::getenv("TILEWRIGHT_NUM_THREADS") != nullptr)
    options.threads = default_threads();
}

/// So that a search is never lost for want of a place to put it.
void check_outputs(const TuneOptions& options) {
  gen::OutputFiles unfinished;
  std::vector<std::string> inputs = options.files;
  inputs.push_back(options.shapes);
  for (const std::string& output : {options.output, options.report, options.log}) {
    std::error_code ignored;
    if (!fs::is_other(output, ignored)) unfinished.write(output, {""});
    const bool is_input = std::ranges::any_of(
        inputs, [&](const std::string& input) { return fs::equivalent(input, output, ignored); });
    if (is_input && !(options.merges && output == options.log))
      throw gen::InputError(output + ": error: cannot write it: it is one of the inputs");
  }
}

struct Start {
  explicit Start(const std::string& path) {
    if (path.empty()) return;
    const std::string text = gen::read_file(path, gen::kMaxScheduleBytes);
    const gen::Section file = gen::parse_schedule(text, path);
    schedule = gen::Schedule(file);
    gen::read_walk_keys(file);
    folder.tuned.insert(folder.tuned.begin(), file);
    rules = tuning::rules_of_schedule(text, path);
  }

  std::string digest() const { return rules.empty() ? "" : tuning::digest(rules); }

  gen::Schedule schedule;
  gen::ScheduleFolder folder = gen::stock_folder();
  std::string rules;
};

void write_results(const TuneOptions& options, const Start& start, const tuning::Setup& setup,
                   const std::vector<Job>& jobs, const std::vector<Record>& records) {
  const std::vector<tuning::Summary> summaries = tuning::summarize(jobs, records);
  const std::string schedule = tuning::schedule_text(setup, summaries, start.rules);
  const bool is_svg = gen::to_lower(fs::path(options.report).extension().string()) == ".svg";
  gen::OutputFiles files;
  files.write(options.output, {schedule});
  files.write(options.report,
              {is_svg ? tuning::plot_svg(summaries) : tuning::report_html(setup, summaries, schedule)});
  files.commit();
  fmt::print("{}", tuning::table_text(setup, summaries));
}

/// Those that were measured as `setup` says, which the user is told if that is not all.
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

/// A terminal gets one line that is drawn again and again, and anything else a line for each tenth of the
/// budget.
class Progress {
 public:
  explicit Progress(double budget) : budget_(budget) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { std::fputs(is_terminal_ ? "\r\x1b[K" : "", stderr); }

  void show(const Job& job, double left, double speedup) {
    if (host::clock_seconds() < next_) return;
    next_ = host::clock_seconds() + (is_terminal_ ? 0.1 : budget_ / 10);
    const std::size_t columns = host::terminal_columns().value_or(201) - 1;
    const std::string line = tuning::progress_line(job.name, budget_, left, speedup, columns);
    std::fputs((is_terminal_ ? "\r" + line + "\x1b[K" : line + "\n").c_str(), stderr);
  }

 private:
  double budget_;
  bool is_terminal_ = host::stderr_is_terminal();
  double next_ = 0;
};

/// Beside the log, whose lock makes it this run's, so that the next run clears what a killed one has left.
struct WorkFolder {
  explicit WorkFolder(const fs::path& log)
      : path(fs::absolute(log).parent_path() / ("." + log.filename().string() + ".tilewright")) {
    fs::remove_all(path);
    fs::create_directory(path);
  }
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

tuning::ProgramInputs read_inputs(const TuneOptions& options, const gen::Graph& graph) {
  tuning::ProgramInputs inputs = {{}, options.size};
  const std::span paths = std::span(options.files).subspan(1);
  if (!paths.empty() && paths.size() != graph.parameters.size()) {
    graph.fail(graph.at, fmt::format("@{} takes {} input files, or none, but the command names {}",
                                     graph.name, graph.parameters.size(), paths.size()));
  }
  for (const std::string& path : paths)
    inputs.arrays.push_back(read_argument(path, graph.parameters[inputs.arrays.size()]));
  const auto is_dynamic = [](const gen::Parameter& parameter) {
    return std::ranges::count(parameter.type.extents, gen::StaticType::kDynamic) != 0;
  };
  if (paths.empty() && std::ranges::any_of(graph.parameters, is_dynamic))
    fmt::print(stderr,
               "Timing every dynamic extent at {}. --size, or a .npy file for each argument, changes that.\n",
               options.size);
  return inputs;
}

tuning::Shapes read_shapes(const TuneOptions& options) {
  // Shards divide the list of shapes, so a search that resumes with more time should find the same list.
  constexpr double kAlwaysListed = 5000;
  const double affordable =
      options.budget * static_cast<double>(options.shard_count) / tuning::kLeastJobSeconds;
  const auto most = static_cast<std::size_t>(std::clamp(affordable, kAlwaysListed, double{INT32_MAX}));
  tuning::Shapes shapes =
      tuning::parse_shapes(gen::read_file(options.shapes, kMaxShapeFileBytes), options.shapes, most);
  if (shapes.left_out != 0)
    fmt::print(stderr, "Leaving out the {} shapes with the least work, which this budget cannot reach.\n",
               shapes.left_out);
  return shapes;
}

void search(const TuneOptions& options, const Start& start, double began) {
  tuning::Shapes shapes;
  std::optional<gen::Program> program;
  tuning::ProgramInputs inputs = {};
  if (options.shapes.empty()) {
    program.emplace(options.graph_of(options.files[0]));
    inputs = read_inputs(options, program->graph);
  } else {
    shapes = read_shapes(options);
  }
  if (const double seconds = host::clock_seconds() - began; seconds > std::max(options.budget / 2, 0.5)) {
    fmt::print(stderr, "Reading the input took {:.1f} s. The search still gets half of the budget.\n",
               seconds);
    began += seconds - options.budget / 2;
  }

  host::catch_interrupts();
  tuning::Log log(options.log);
  const WorkFolder folder(options.log);

  tuning::Device device({options.target, options.runner, options.compiler, options.isa,
                         static_cast<int>(options.threads), folder.path});
  if (options.target != gen::host_target()) began = device.now();
  const tuning::Target& target = device.target();
  const std::vector<tuning::Task> tasks =
      program ? tuning::program_tasks(*program, inputs, start.schedule, start.folder, target)
              : tuning::library_tasks(shapes, start.folder, target);
  std::vector<Job> jobs;
  for (const std::size_t number :
       tuning::jobs_of_shard(tasks.size(), options.shard_number, options.shard_count)) {
    device.tasks.push_back(tasks[number]);
    jobs.push_back(tasks[number].job);
    jobs.back().id = tuning::digest(fmt::format("{} {}", jobs.back().id, fmt::join(options.keys, ",")));
  }

  const tuning::Setup setup = {
      options.target,          target.cpu_name,          name_of(target.cpu), target.machine.isa_name(),
      target.hardware.threads, tuning::kernel_version(), start.digest()};
  std::vector<Record> records = records_for(setup, std::move(log.records), options.log);
  std::set<std::string> ids;
  for (const Job& job : jobs) ids.insert(job.id);
  std::erase_if(records, [&](const Record& record) { return !ids.contains(record.job); });
  double spent = 0;
  for (const Record& record : records) spent += record.seconds;
  if (!records.empty())
    fmt::print(stderr, "Resuming after {} measurements, which took {:.1f} s of the budget.\n", records.size(),
               spent);
  {
    Progress progress(options.budget);
    // Shards that have the same job must not take the same path.
    const std::uint64_t seed = static_cast<std::uint64_t>(options.seed) + ((options.shard_number - 1) << 32);
    tuning::run_session(
        device, jobs,
        {setup, began + options.budget, seed, options.keys, [&](const Record& record) { log.append(record); },
         [&](const Job& job, double left, double speedup) { progress.show(job, left, speedup); }},
        records);
  }
  write_results(options, start, setup, jobs, records);
}

void tune(TuneOptions& options) {
  const double began = host::clock_seconds();
  settle(options);
  const Start start(options.schedule_path);
  check_outputs(options);
  try {
    options.merges ? merge(options, start) : search(options, start, began);
  } catch (const host::Interrupted& interrupted) {
    fmt::print(stderr, "Stopped. The same command resumes from {}.\n", options.log);
    host::end_by(interrupted);
  }
}

}  // namespace

Command tune_command() {
  const auto options = std::make_shared<TuneOptions>();
  std::set<std::string> targets;
  for (const gen::Machine& machine : gen::all_machines()) targets.insert(machine.target);
  return {
      "tune",
      "Search for the fastest schedule for a program, or for a file of shapes",
      {{"files", &options->files,
        "An MLIR file, and optionally a .npy file for each argument; or the logs to merge"},
       {"--shapes", &options->shapes,
        "A CSV file of shapes for the stock library, with the columns m, n and k"},
       {"-o,--output", &options->output, "The schedule file to write", true},
       {"--budget", &options->budget, "Seconds for the whole search, including what the log has used (60)"},
       {"--seed", &options->seed, "For the order in which candidates are tried (0)"},
       {"--schedule", &options->schedule_path, "A schedule to start from, in place of the stock one"},
       {"--keys", &options->key_list,
        fmt::format("Change only some of {}", fmt::join(tuning::kKeyNames, ","))},
       {"--threads", &options->threads, "The threads to tune for (as the library would choose)"},
       {"--function", &options->function, "The function, if it is not the only public one"},
       {"--size", &options->size, "Every dynamic extent of a program that is given no .npy files (128)"},
       {"--log", &options->log, "The JSON Lines log, from which a run resumes (the output, as .jsonl)"},
       {"--report", &options->report, "The plot of the search, as .html or .svg (the output, as .html)"},
       {"--target",
        &options->target,
        "The target, if it is not this machine's",
        false,
        {targets.begin(), targets.end()}},
       {"--isa", &options->isa, "The instruction set to tune for (the best that the CPU has)"},
       {"--runner", &options->runner,
        "A command that runs the measuring program, whose path replaces {} or is appended"},
       {"--cxx", &options->compiler, "The C++ compiler that builds the measuring program"},
       {"--shard", &options->shard, "I/N: do only part I, from 1, of N"},
       {"--merge", &options->merges, "Measure nothing, and write the schedule that the logs give"}},
      [options] { tune(*options); },
      "# Find the best schedule for a program in two minutes, and compile with it.\n"
      "tilewright tune layer.mlir -o tuned.toml --budget 120\n"
      "tilewright compile layer.mlir --schedule tuned.toml -o out\n"
      "# Tune the stock library for the shapes in a CSV file with the columns m, n and k.\n"
      "tilewright tune --shapes shapes.csv -o shapes.toml --budget 120"};
}

}  // namespace tilewright::cli
