// The compiler's front door, up to the point where it needs Halide. codegen/executable.h and
// codegen/library.h go on from here.
#pragma once

#include <filesystem>

#include "program/read_options.h"
#include "program/rewrite/rewriter.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {

// One function, verified and simplified, with all of its run-time checks. It can be compiled any number of
// times, under any schedules, but by one thread at a time.
struct Program {
  explicit Program(Graph built);

  Graph graph;
  std::vector<FiredRewrite> fired;
};

// One function of the file at `path`, or of standard input for "-". The file is an ONNX model if its name
// ends in ".onnx", and otherwise MLIR.
// Throws InputError.
Graph read_graph(const std::filesystem::path& path, const ReadOptions& options = {});

// What `opt` prints, of a graph that was read without `packs_blocks`. Throws InputError and ScheduleError.
std::string optimized_text(Graph graph, const Schedule& schedule, const Machine& machine);

// The best instruction set that this CPU and TILEWRIGHT_ISA allow. Throws std::runtime_error if there is
// none.
Machine host_machine();

}  // namespace tilewright::gen
