// The options that the subcommands on programs share.
#pragma once

#include <cstdio>

#include "cli/command.h"
#include "files/npy.h"
#include "program/program.h"

namespace tilewright::cli {

struct ProgramOptions {
  /// The program, --schedule and --function, and then `more`.
  std::vector<Option> options(const std::vector<Option>& more) {
    std::vector<Option> all = {
        {"program", &path, "An MLIR file, or - for standard input", true},
        {"--schedule", &schedule_path, "A schedule file, whose rules come before the stock ones"},
        {"--function", &function, "The function, if it is not the only public one"}};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  std::string_view function_name() const {
    return std::string_view(function).substr(function.starts_with('@') ? 1 : 0);
  }
  gen::Graph graph() const { return graph_of(path); }
  gen::Graph graph_of(const std::string& file) const {
    gen::Graph read = gen::read_graph(file, {std::string(function_name())});
    for (const std::string& warning : read.warnings) std::fprintf(stderr, "%s\n", warning.c_str());
    return read;
  }
  gen::Program program() const { return gen::Program(graph()); }
  gen::Schedule schedule() const {
    return schedule_path.empty() ? gen::Schedule() : gen::Schedule(gen::read_schedule(schedule_path));
  }

  std::string path;
  std::string schedule_path;
  std::string function;
};

/// Throws InputError unless the .npy file suits the parameter.
gen::NpyArray read_argument(const std::string& path, const gen::Parameter& parameter);

}  // namespace tilewright::cli
