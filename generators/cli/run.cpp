// run: compiles a program just in time, and runs it on .npy files.
#include "cli/program_call.h"
#include "cli/program_options.h"
#include "files/files.h"

namespace tilewright::cli {
namespace {

struct RunOptions : ProgramOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

void run(const RunOptions& options) {
  const gen::Schedule schedule = options.schedule();
  gen::Program program = options.program();
  require_input_files(program.graph, options.inputs.size());
  require_output_files(program.graph, options.outputs.size());
  const ProgramCall call(program, schedule, read_arguments(program.graph, options.inputs));
  call.executable.run(call.arguments, call.results);

  gen::OutputFiles files;
  for (std::size_t i = 0; i < call.outputs.size(); ++i)
    files.write(options.outputs[i], {gen::npy_header(call.outputs[i]), call.outputs[i].data});
  files.commit();
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  return {"run", "Run a program on .npy files",
          options->options({{"inputs", &options->inputs, "A .npy file for each argument"},
                            {"-o,--output", &options->outputs, "A .npy file for each result"}}),
          [options] { run(*options); },
          "# Give a .npy file for each argument, in order, and an -o for each result.\n"
          "tilewright run layer.mlir x.npy w.npy b.npy -o y.npy"};
}

}  // namespace tilewright::cli
