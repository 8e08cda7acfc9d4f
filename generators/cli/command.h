// The subcommands of the tilewright command. Each has a file of its own and a line in main.cpp.
//
// A subcommand reports bad input by throwing. main() prints the message and exits with status 1.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace tilewright::cli {

/// Options that do not go together. main() exits with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An option or a positional argument. Only main.cpp includes the parser, which is slow to compile.
struct Option {
  std::string names;  // "-o,--output", or a bare word for a positional argument
  std::variant<std::string*, std::vector<std::string>*, double*, std::int64_t*, bool*> value;
  std::string help;
  bool is_required = false;
  std::vector<std::string> choices = {};
};

struct Command {
  std::string name;
  std::string summary;          // without one, --help does not list the command
  std::vector<Option> options;  // they point into state that `run` keeps alive
  std::function<void()> run;
  /// For --help: command lines as a user types them, each after a `# comment` line where that helps.
  std::string example = {};
};

Command run_command();
Command opt_command();
Command explain_command();
Command compile_command();
Command image_command();
Command bench_command();
Command tune_command();
Command library_command();
Command info_command();
Command pack_command();

}  // namespace tilewright::cli
