// A call of a program on arrays, for the subcommands that run one.
#pragma once

#include <span>

#include "files/npy.h"
#include "program/codegen/executable.h"

namespace tilewright::cli {

/// The value of --size if none is given.
inline constexpr std::int64_t kDefaultExtent = 128;

/// Each throws InputError unless there is one file for each argument, or for each result.
void require_input_files(const gen::Graph& graph, std::size_t count);
void require_output_files(const gen::Graph& graph, std::size_t count);

/// Throws InputError unless there is a .npy file for each argument, which suits it.
std::vector<gen::NpyArray> read_arguments(const gen::Graph& graph, std::span<const std::string> paths);

/// Arguments to time a program on, with `extent` for every dynamic extent. The floats of a tensor are random,
/// and all else is 1, which is a valid index, divisor and mask. Throws InputError.
std::vector<gen::NpyArray> make_arguments(const gen::Graph& graph, std::int64_t extent);

/// Compiles the program just in time, prepares its weights, and makes room for its results.
struct ProgramCall {
  /// The program must outlive this. Throws InputError and ScheduleError.
  ProgramCall(gen::Program& program, const gen::Schedule& schedule, std::vector<gen::NpyArray> given,
              const Context& context = {});

  std::vector<gen::NpyArray> inputs;
  std::vector<std::vector<std::int64_t>> strides;  // of the inputs
  std::vector<tilewright_view> arguments;
  gen::Executable executable;
  std::vector<gen::NpyArray> outputs;
  std::vector<tilewright_view> results;
  std::size_t workspace_bytes = 0;
};

}  // namespace tilewright::cli
