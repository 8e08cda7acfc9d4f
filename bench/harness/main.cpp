// The benchmark program: runs suites under one set of conditions. docs/benchmarks.md describes the method.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <regex>

#include "files/files.h"
#include "harness/machine.h"
#include "harness/report.h"

namespace tilewright::bench {
namespace {

struct Request {
  std::vector<std::string> suites = {"f32"};
  std::string shape_file;
  std::vector<std::string> shapes;
  std::uint64_t seed = 1;
  std::string filter;
  std::string contenders;
  Conditions conditions;
  TurnTaking turn_taking;
  std::string json;
  bool list = false;
};

std::vector<Shape> shapes_of(const Request& request) {
  constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;
  const std::string file = request.shape_file.empty() ? TILEWRIGHT_BENCH_SHAPES : request.shape_file;
  if (request.shapes.empty()) return parse_shapes(gen::read_file(file, kMaxFileBytes), file);
  std::string list = "m,n,k\n";
  for (std::string shape : request.shapes) {
    std::ranges::replace(shape, 'x', ',');
    list += shape + '\n';
  }
  return parse_shapes(list, "--shape");
}

class TimedSession : public Session {
 public:
  TimedSession(const Request& request, const Suite& suite)
      : filter_(request.filter, std::regex::icase),
        contenders_(request.contenders, std::regex::icase),
        shapes_(shapes_of(request)),
        seed_(request.seed),
        report_{suite, request.conditions, request.turn_taking, libraries(suite), suite.columns} {
    if (!request.shapes.empty() || !request.shape_file.empty()) given_shapes_ = shapes_;
    std::erase_if(shapes_, [&](const Shape& shape) { return !wants_case(shape.group, shape.name()); });
    std::erase_if(report_.columns, [&](const std::string& column) { return !wants_contender(column); });
    update_peak();
  }

  const Conditions& conditions() const final { return report_.conditions; }
  const std::vector<Shape>& shapes() const final { return shapes_; }
  const std::vector<Shape>& given_shapes() const final { return given_shapes_; }
  std::uint64_t seed() const final { return seed_; }
  const Report& report() const { return report_; }

  bool wants_case(const std::string& group, const std::string& name) const final {
    return std::regex_search(group + " " + name, filter_);
  }

  bool wants_contender(const std::string& name) const final {
    return name == report_.suite.columns.front() || std::regex_search(name, contenders_);
  }

  void measure(Case measured) final {
    std::erase_if(measured.contenders, [&](const Contender& each) { return !wants_contender(each.name); });
    report_.rows.push_back(time_case(measured, report_.turn_taking));
    update_peak();
    print_row(report_, report_.rows.back());
  }

 private:
  /// The clock speed drifts, so the peak is the best that has been seen beside any case so far.
  void update_peak() {
    report_.peak = std::max(report_.peak, measure_peak(report_.suite.peak, report_.conditions.threads));
  }

  std::regex filter_;
  std::regex contenders_;
  std::vector<Shape> shapes_;
  std::vector<Shape> given_shapes_;
  std::uint64_t seed_;
  Report report_;
};

/// Returns whether all of our results were right.
bool run_suite(const Request& request, const Suite& suite) {
  TimedSession session(request, suite);
  print_heading(session.report());
  suite.run(session);
  print_summary(session.report());
  if (session.report().rows.empty()) fmt::print("This suite has no case that passes the filter.\n");
  if (!request.json.empty()) write_json(session.report(), request.json);
  return std::ranges::all_of(session.report().rows, [](const Row& row) {
    return std::ranges::all_of(row.timings,
                               [](const Timing& each) { return each.correct || each.role != Role::ours; });
  });
}

void list_runs() {
  for (const Suite& suite : suites()) {
    for (const Conditions& run : suite.runs) {
      const std::string arguments = fmt::format("--suite {} --threads {}", suite.name, run.threads);
      fmt::print("{}{}\n", arguments, run.cap.empty() ? "" : " --cap " + run.cap);
      if (suite.amx_matters && run.cap.empty() && cpu_has("amx_tile"))
        fmt::print("{} --cap no-amx\n", arguments);
    }
  }
}

void add_options(CLI::App& app, Request& request) {
  std::vector<std::string> names;
  std::string footer = "Suites:";
  for (const Suite& suite : suites()) {
    names.push_back(suite.name);
    footer += fmt::format("\n  {:<18} {}", suite.name, suite.title);
  }
  app.footer(footer);
  app.add_option("-s,--suite", request.suites, "The suites to run; f32 by default")
      ->delimiter(',')
      ->check(CLI::IsMember(names).description(""));
  app.add_option("--shapes", request.shape_file, "A CSV file with the columns group, m, n and k");
  app.add_option("--shape", request.shapes, "Shapes as MxNxK, in place of the file")->delimiter(',');
  app.add_option("--seed", request.seed, "For the shapes of `cliffs`; 1 by default");
  app.add_option("-f,--filter", request.filter,
                 "Only cases whose \"group name\" has this regular expression");
  app.add_option("-c,--contenders", request.contenders, "Only peers whose name has this regular expression");
  app.add_option("-t,--threads", request.conditions.threads, "For every contender")
      ->check(CLI::Range(1, 1024));
  app.add_option("--cap", request.conditions.cap, "Limits every contender's instructions")
      ->check(CLI::IsMember({"avx2", "no-amx"}));
  app.add_option("--turns", request.turn_taking.turns,
                 "Turns for each contender; fewer than 9 only for a quick look")
      ->check(CLI::Range(1, 9999));
  app.add_option("--turn-seconds", request.turn_taking.turn_seconds, "The least length of a turn")
      ->check(CLI::Range(1e-5, 60.0));
  app.add_option("--json", request.json, "Writes one suite's results to this file");
  app.add_flag("--list", request.list, "Prints the arguments of each run that `make bench` makes");
}

int run(int argc, char** argv) {
  Request request;
  CLI::App app(
      "Times tilewright beside its peers. A ratio is the fastest correct peer's time divided by ours.");
  add_options(app, request);
  CLI11_PARSE(app, argc, argv);
  if (request.list) {
    list_runs();
    return 0;
  }
  if (!request.json.empty() && request.suites.size() > 1) throw std::runtime_error("--json takes one suite");
  restart_under(request.conditions, argv);
  bool correct = true;
  for (const std::string& name : request.suites) {
    correct &= run_suite(request, *std::ranges::find(suites(), name, &Suite::name));
  }
  if (!correct) throw std::runtime_error("tilewright gave a wrong result");
  return 0;
}

}  // namespace
}  // namespace tilewright::bench

int main(int argc, char** argv) {
  try {
    return tilewright::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
