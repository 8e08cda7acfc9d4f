// The options that the subcommands on programs share.
#pragma once

#include "cli/command.h"
#include "program/program.h"

namespace tilewright::cli {

struct ProgramOptions {
  /// The program, --schedule, --function, --dim and --quantize-activations, and then `more`.
  std::vector<Option> options(const std::vector<Option>& more);
  Option dimension_option();
  Option activations_option();

  /// These three throw UsageError and InputError.
  gen::Graph graph_of(const std::string& file, bool packs_blocks = true) const;
  gen::Graph printable_graph() const { return graph_of(path, false); }
  gen::Program program() const { return gen::Program(graph_of(path)); }

  gen::Schedule schedule() const {
    return schedule_path.empty() ? gen::Schedule() : gen::Schedule(gen::read_schedule(schedule_path));
  }

  std::string path;
  std::string schedule_path;
  std::string function;
  std::vector<std::string> dimensions;  // each NAME=N
  bool quantizes_activations = false;
};

}  // namespace tilewright::cli
