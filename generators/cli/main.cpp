#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "cli/command.h"
#include "files/input_error.h"
#include "host/system.h"
#include "rules/section.h"
#include "tilewright/context.h"
#include "tilewright/version.h"

namespace tilewright::cli {
namespace {

constexpr int kBadInput = 1;
constexpr int kBadUsage = 2;

void add_command(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary)->callback(command.run);
  if (command.summary.empty()) parser->group("");
  std::string footer = "Example:";
  std::istringstream lines(command.example);
  for (std::string line; std::getline(lines, line);) footer += "\n  " + line;
  parser->footer(footer);
  for (const Option& option : command.options) {
    const auto add = [&]<class T>(T* value) {
      if constexpr (std::is_same_v<T, bool>) return parser->add_flag(option.names, *value, option.help);
      return parser->add_option(option.names, *value, option.help);
    };
    CLI::Option* added = std::visit(add, option.value)->required(option.is_required);
    // A repeated option takes one value each time, so that positional arguments may follow it.
    if (option.names.starts_with('-')) added->allow_extra_args(false);
    if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  }
}

/// The runtime never prints, so it passes over a value that it cannot read.
void check_thread_count() {
  const char* text = std::getenv("TILEWRIGHT_NUM_THREADS");
  if (text == nullptr || *text == '\0') return;
  char* rest = nullptr;
  if (std::strtol(text, &rest, 10) > 0 && rest[std::strspn(rest, " \t\r\n")] == '\0') return;
  fmt::print(stderr,
             "tilewright: warning: TILEWRIGHT_NUM_THREADS is \"{}\", which is not a positive whole number; "
             "the number of threads is {}\n",
             text, default_threads());
}

int run_tool(int argc, char** argv) {
  CLI::App app("Compiles ONNX models and MLIR programs, and generates pack, unpack, pad and matmul kernels.",
               "tilewright");
  app.set_version_flag("--version", "tilewright " TILEWRIGHT_VERSION);
  // Like --version, it prints a line and needs no subcommand.
  app.add_flag_callback(
      "--prefix", [] { throw CLI::CallForVersion(host::install_prefix().string(), 0); },
      "Print the folder that holds this command's bin, include and lib, and exit");
  app.require_subcommand(1);
  for (const Command& command : {
           run_command(),
           opt_command(),
           explain_command(),
           compile_command(),
           image_command(),
           bench_command(),
           tune_command(),
           library_command(),
           pack_command(),
           info_command(),
       }) {
    add_command(app, command);
  }
  check_thread_count();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && !app.remaining().empty()) {
      app.exit(CLI::ExtrasError(fmt::format("'{}' is not a subcommand", app.remaining()[0]), kBadUsage));
      return kBadUsage;
    }
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::runtime_error(fmt::format("cannot write the output: {}", std::strerror(errno)));
  }
  return 0;
}

}  // namespace
}  // namespace tilewright::cli

int main(int argc, char** argv) {
  tilewright::host::survive_file_size_limit();
  try {
    return tilewright::cli::run_tool(argc, argv);
  } catch (const tilewright::cli::UsageError& error) {
    std::fprintf(stderr, "%s\nRun with --help for more information.\n", error.what());
    return tilewright::cli::kBadUsage;
  } catch (const tilewright::gen::InputError& error) {
    std::fprintf(stderr, "%s\n", error.what());
  } catch (const tilewright::gen::ScheduleError& error) {
    std::fprintf(stderr, "%s\n", error.what());
  } catch (const std::bad_alloc&) {
    std::fputs("tilewright: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright: error: %s\n", error.what());
  }
  return tilewright::cli::kBadInput;
}
