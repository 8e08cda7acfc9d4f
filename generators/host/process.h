// Child processes, with deadlines. Whatever may crash or hang runs in one: a candidate, Halide, or the user's
// runner.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilewright::host {

/// Seconds on a steady clock, which deadlines are given in.
double clock_seconds();

/// What a wait throws once the process has been asked to stop.
struct Interrupted {
  int signal;
};

/// From here on, Ctrl-C and its like end a wait with Interrupted, so that all is cleaned up.
void catch_interrupts();

/// Ends this process as that signal would have.
void end_by(const Interrupted& interrupted);

class Process {
 public:
  /// What the child runs. It may throw, and the message is then its output.
  using Body = std::function<void()>;

  /// The child has a process group of its own. Its stdout and stderr are one pipe.
  explicit Process(const Body& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills the group.
  ~Process();

  /// Gives up if the child has gone or the deadline passes, which the next read then shows.
  void write(std::string_view bytes, double deadline);
  /// Nothing at the end of the output, or at the deadline.
  std::optional<std::string> read_line(double deadline);
  bool has_ended() const { return has_ended_; }

  /// For a child whose output has ended. Empty if it succeeded; otherwise as in "exit status 3".
  std::string wait();

 private:
  void receive();

  int id_ = -1;
  int input_ = -1;
  int output_ = -1;
  std::string received_;
  bool has_ended_ = false;
};

/// Runs a command line of the shell.
Process::Body shell(const std::string& command);
/// As one word of such a line.
std::string shell_word(const std::string& text);

/// Runs each in a child, as many at a time as there are CPUs, and calls `on_finished` for each in turn.
/// False if the deadline passed first. Throws std::runtime_error with the output of one that fails.
bool run_all(const std::vector<Process::Body>& bodies, double deadline,
             const std::function<void()>& on_finished = {});

}  // namespace tilewright::host
