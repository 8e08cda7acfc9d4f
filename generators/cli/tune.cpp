// tune: searches for the best schedule for a program, a file of shapes or this machine, or merges the logs of
// such searches.
#include <fmt/format.h>

#include "cli/tune_results.h"
#include "files/files.h"
#include "host/system.h"
#include "tuning/library_tasks.h"
#include "tuning/log.h"
#include "tuning/measure/peak.h"
#include "tuning/program_tasks.h"
#include "tuning/report/report.h"
#include "tuning/search/choice.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;
using tuning::Job;
using tuning::Record;

constexpr std::size_t kMaxShapeFileBytes = std::size_t{64} << 20;
/// The part of the budget that measuring the peaks may take.
constexpr double kMostPeakPart = 0.2;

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

  /// Only the first time.
  void warn_of_load(double cpu_share) {
    if (std::exchange(has_warned_, true)) return;
    fmt::print(stderr,
               "{}tilewright: warning: the machine is too busy to trust: a thread got only {:.0f}% of a CPU. "
               "No gain "
               "is written while that lasts. Stop other programs, or give fewer --threads.\n",
               is_terminal_ ? "\r\x1b[K" : "", 100 * cpu_share);
  }

 private:
  double budget_;
  bool is_terminal_ = host::stderr_is_terminal();
  double next_ = 0;
  bool has_warned_ = false;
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
  if (!paths.empty()) inputs.arrays = read_arguments(graph, paths);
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

/// Those of the log that this run goes on from.
std::vector<Record> records_to_resume(std::vector<Record> records, const std::vector<Job>& jobs) {
  std::set<std::string> ids;
  for (const Job& job : jobs) ids.insert(job.id);
  std::erase_if(records, [&](const Record& record) { return !ids.contains(record.job); });
  if (tuning::forget_busy_searches(records))
    fmt::print(stderr, "Leaving out what was measured while the machine was busy.\n");
  double spent = 0;
  for (const Record& record : records) spent += record.seconds;
  if (!records.empty())
    fmt::print(stderr, "Resuming after {} measurements, which took {:.1f} s of the budget.\n", records.size(),
               spent);
  return records;
}

void search(const TuneOptions& options, const Start& start, double began) {
  tuning::Shapes shapes;
  std::optional<gen::Program> program;
  tuning::ProgramInputs inputs = {};
  if (!options.files.empty()) {
    program.emplace(options.graph_of(options.files[0]));
    inputs = read_inputs(options, program->graph);
  } else if (!options.tunes_machine) {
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
  if (device.has_built_runtime()) began = device.now();
  const tuning::Target& target = device.target();
  const std::vector<tuning::Task> tasks =
      program                 ? tuning::program_tasks(*program, inputs, start.schedule, start.folder, target)
      : options.tunes_machine ? tuning::machine_tasks(options.types, start.folder, target)
                              : tuning::library_tasks(shapes, start.folder, target);
  for (const std::size_t number :
       tuning::jobs_of_shard(tasks.size(), options.shard_number, options.shard_count))
    device.tasks.push_back(tasks[number]);
  tuning::measure_peaks(device, device.now() + kMostPeakPart * options.budget);
  std::vector<Job> jobs;
  for (const tuning::Task& task : device.tasks) {
    jobs.push_back(task.job);
    jobs.back().id = tuning::digest(fmt::format("{} {}", jobs.back().id, fmt::join(options.keys, ",")));
  }

  const tuning::Setup setup = {
      options.target,          target.cpu_name,          name_of(target.cpu), target.machine.isa_name(),
      target.hardware.threads, tuning::kernel_version(), start.digest()};
  std::vector<Record> records =
      records_to_resume(records_for(setup, std::move(log.records), options.log), jobs);
  {
    Progress progress(options.budget);
    const auto on_record = [&](const Record& record) {
      log.append(record);
      if (tuning::is_too_busy(record.cpu_shares)) progress.warn_of_load(tuning::median(record.cpu_shares));
    };
    // Shards that have the same job must not take the same path.
    const std::uint64_t seed = static_cast<std::uint64_t>(options.seed) + ((options.shard_number - 1) << 32);
    tuning::run_session(
        device, jobs,
        {setup, began + options.budget, seed, options.keys, on_record,
         [&](const Job& job, double left, double speedup) { progress.show(job, left, speedup); }},
        records);
  }
  write_results(options, start, setup, jobs, records);
}

void tune(const TuneOptions& given) {
  const double began = host::clock_seconds();
  const TuneOptions options = settled(given);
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
  return {"tune", "Search for the fastest schedule for a program, a file of shapes, or this machine",
          options->table(), [options] { tune(*options); },
          "# Find the best schedule for a program in two minutes, and compile with it.\n"
          "tilewright tune layer.mlir -o tuned.toml --budget 120\n"
          "tilewright compile layer.mlir --schedule tuned.toml -o out\n"
          "# Tune the stock library for the shapes in a CSV file with the columns m, n and k.\n"
          "tilewright tune --shapes shapes.csv -o shapes.toml --budget 120\n"
          "# Tune its general rules for this CPU, in five minutes.\n"
          "tilewright tune --machine -o machine.toml --budget 300"};
}

}  // namespace tilewright::cli
