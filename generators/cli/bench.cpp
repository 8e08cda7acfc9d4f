// bench: times a program that is compiled just in time, and shows each step's share.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "cli/program_call.h"
#include "cli/program_options.h"
#include "contract/program_calls.h"
#include "host/process.h"
#include "program/graph/quote.h"
#include "tuning/search/choice.h"

namespace tilewright::cli {
namespace {

// How --seconds is divided. Reading the clock slows small steps, so whole calls are timed apart from them.
constexpr double kWarmUpPart = 0.1;
constexpr double kCallsPart = 0.5;
constexpr double kStepsPart = 0.4;
// Every time is kept for the medians.
constexpr std::size_t kMostTimes = 1'000'000;
constexpr std::size_t kLeastCalls = 3;

struct BenchOptions : ProgramOptions {
  std::vector<std::string> inputs;
  std::int64_t size = kDefaultExtent;
  std::int64_t threads = 0;
  double seconds = 2;
};

struct Timing {
  std::size_t calls = 0;
  double seconds = 0;         // the median of a call
  std::vector<double> steps;  // and of each step
};

/// Calls `body` for about that long, and from `least` to `most` times.
template <class Body>
void repeat(double seconds, std::size_t least, std::size_t most, const Body& body) {
  const double end = host::clock_seconds() + seconds;
  for (std::size_t count = 0; count < least || (count < most && host::clock_seconds() < end); ++count) body();
}

Timing time_calls(const ProgramCall& call, const Context& context, std::size_t step_count, double seconds) {
  const auto run = [&](const detail::StepObserver* observer) {
    call.executable.run(call.arguments, call.results, context, observer);
  };
  repeat(kWarmUpPart * seconds, 1, kMostTimes, [&] { run(nullptr); });

  std::vector<double> calls;
  repeat(kCallsPart * seconds, kLeastCalls, kMostTimes, [&] {
    const double start = host::clock_seconds();
    run(nullptr);
    calls.push_back(host::clock_seconds() - start);
  });

  std::vector<double> marks(step_count + 1);
  const detail::StepObserver observer = {
      [](void* state, std::int32_t done) { static_cast<double*>(state)[done] = host::clock_seconds(); },
      marks.data()};
  std::vector<std::vector<double>> steps(step_count);
  repeat(kStepsPart * seconds, kLeastCalls, kMostTimes / marks.size(), [&] {
    run(&observer);
    for (std::size_t i = 0; i < step_count; ++i) steps[i].push_back(marks[i + 1] - marks[i]);
  });

  Timing timing = {calls.size(), tuning::median(calls), {}};
  for (const std::vector<double>& times : steps) timing.steps.push_back(tuning::median(times));
  return timing;
}

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.3f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.3f} ms", seconds * 1e3) : fmt::format("{:.2f} us", seconds * 1e6);
}

/// What one step took, or all the steps of a kind.
struct Cost {
  double seconds = 0;
  double multiply_adds = 0;
  int steps = 0;

  std::string columns(double total_seconds) const {
    const bool has_rate = multiply_adds > 0 && seconds > 0;
    return fmt::format("{:>11} {:>6.1f}% {:>8}", time_text(seconds),
                       total_seconds > 0 ? 100 * seconds / total_seconds : 0,
                       has_rate ? fmt::format("{:.1f}", 2e-9 * multiply_adds / seconds) : "");
  }
};

std::string origin_text(const gen::Graph& graph, const gen::Origin& origin) {
  std::string position = graph.locations->position(origin.at);
  // A model's position is the name of a node.
  if (graph.is_model || origin.name.empty()) return position;
  return fmt::format("{} at {}",
                     origin.is_labelled ? gen::quote(origin.name) : "%" + std::string(origin.name), position);
}

void print_steps(const gen::Graph& graph, const std::vector<gen::StepSummary>& steps, const Timing& timing) {
  const double total = std::accumulate(timing.steps.begin(), timing.steps.end(), 0.0);
  const std::string heading = fmt::format("{:>11} {:>7} {:>8}", "Time", "Share", "GFLOP/s");
  std::size_t width = 0;
  for (const gen::StepSummary& step : steps) width = std::max(width, step.text.size());

  fmt::print("\n Step {}  {:<{}}  From\n", heading, "What", width);
  std::vector<std::pair<std::string, Cost>> kinds;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Cost cost = {timing.steps[i], steps[i].multiply_adds, 1};
    fmt::print("{:>5} {}  {:<{}}  {}\n", i + 1, cost.columns(total), steps[i].text, width,
               origin_text(graph, steps[i].origin));
    const std::string kind = steps[i].text.substr(0, steps[i].text.find(' '));
    const auto found = std::ranges::find(kinds, kind, &std::pair<std::string, Cost>::first);
    Cost& sum = found != kinds.end() ? found->second : kinds.emplace_back(kind, Cost()).second;
    sum = {sum.seconds + cost.seconds, sum.multiply_adds + cost.multiply_adds, sum.steps + 1};
  }

  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second.seconds; });
  fmt::print("\nSteps {}  Kind\n", heading);
  for (const auto& [kind, sum] : kinds) fmt::print("{:>5} {}  {}\n", sum.steps, sum.columns(total), kind);
}

void bench(const BenchOptions& options) {
  const auto require = [](bool holds, const char* message) { holds ? void() : throw UsageError(message); };
  require(options.size > 0 && options.size <= INT32_MAX, "--size takes a positive extent");
  require(options.threads >= 0 && options.threads <= detail::kMaxThreads,
          "--threads takes 1 to 1024, or 0 for the default");
  require(options.seconds > 0, "--seconds takes a positive number");

  const gen::Schedule schedule = options.schedule();
  gen::Program program = options.program();
  const gen::Graph& graph = program.graph;
  Context context = {.threads = options.threads != 0 ? static_cast<int>(options.threads) : default_threads()};
  const ProgramCall call(
      program, schedule,
      options.inputs.empty() ? make_arguments(graph, options.size) : read_arguments(graph, options.inputs),
      context);
  std::vector<std::byte> workspace(call.workspace_bytes);
  context.workspace = workspace.data();
  context.workspace_bytes = workspace.size();

  // This comes before the timing, so that a user who forgot --size or --dim can see why it takes so long.
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    fmt::print("{}: {} {}\n", gen::argument_name(graph, graph.parameters[i]),
               gen::extents_text(call.inputs[i].shape), call.inputs[i].type_name());
  }
  fmt::print("{} on {} thread{}, with a workspace of {} bytes\n", gen::host_machine().isa_name(),
             context.threads, context.threads == 1 ? "" : "s", workspace.size());
  std::fflush(stdout);

  const std::vector<gen::StepSummary> steps = call.executable.steps(call.arguments);
  const Timing timing = time_calls(call, context, steps.size(), options.seconds);
  fmt::print("A call takes {}, as the median of {}.\n", time_text(timing.seconds), timing.calls);
  if (!steps.empty()) print_steps(graph, steps, timing);
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {"bench", "Time a program, and show each step's share",
          options->options(
              {{"inputs", &options->inputs, "A .npy file for each argument; the default is made-up data"},
               {"--size", &options->size, "Every dynamic extent of made-up data (128)"},
               {"--threads", &options->threads, "The threads to use (as the library would choose)"},
               {"--seconds", &options->seconds, "How long to measure (2)"}}),
          [options] { bench(*options); },
          "# Time a model on one thread, with 64 for each extent that is dynamic.\n"
          "tilewright bench model.onnx --size 64 --threads 1 --seconds 0.5"};
}

}  // namespace tilewright::cli
