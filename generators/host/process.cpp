#include "host/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <span>
#include <system_error>

namespace tilewright::host {
namespace {

constexpr int kInterrupts[] = {SIGINT, SIGTERM, SIGHUP};
/// A child that prints without end must not use up our memory.
constexpr std::size_t kMostLineBytes = 1 << 20;
constexpr std::size_t kMostErrorBytes = 2000;

volatile std::sig_atomic_t interrupt = 0;

/// False at the deadline.
bool wait_for(std::span<pollfd> files, double deadline) {
  for (;;) {
    if (interrupt != 0) throw Interrupted{interrupt};
    const double left = deadline - clock_seconds();
    if (left <= 0) return false;
    // A signal may come just before the wait, so it is never a long one.
    if (poll(files.data(), files.size(), static_cast<int>(std::min(left, 0.2) * 1000) + 1) > 0) return true;
  }
}

[[noreturn]] void run_child(const Process::Body& body, int input, int output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int signal : kInterrupts) std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  try {
    body();
    _exit(0);
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "%s\n", error.what());
  } catch (...) {
    dprintf(STDERR_FILENO, "an unknown error\n");
  }
  _exit(1);
}

}  // namespace

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void catch_interrupts() {
  for (const int signal : kInterrupts) {
    const auto before = std::signal(signal, [](int number) { interrupt = number; });
    if (before == SIG_IGN && signal == SIGHUP) std::signal(signal, SIG_IGN);  // nohup
  }
  std::signal(SIGPIPE, SIG_IGN);
}

void end_by(const Interrupted& interrupted) {
  std::signal(interrupted.signal, SIG_DFL);
  std::raise(interrupted.signal);
}

Process::Process(const Body& body) {
  int in[2] = {-1, -1};
  int out[2] = {-1, -1};
  if (pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0) id_ = fork();
  if (id_ == 0) run_child(body, in[0], out[1]);
  const int error = errno;
  close(in[0]);
  close(out[1]);
  input_ = in[1];
  output_ = out[0];
  if (id_ < 0) {
    close(input_);
    close(output_);
    throw std::system_error(error, std::generic_category(), "cannot start a process");
  }
  setpgid(id_, id_);  // the child does too, but may not have yet when we kill its group
  fcntl(input_, F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  close(input_);
  close(output_);
  if (id_ > 0) {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
}

void Process::receive() {
  char block[4096];
  const ssize_t count = read(output_, block, sizeof block);
  if (count > 0) received_.append(block, count);
  has_ended_ = count == 0;
}

void Process::write(std::string_view bytes, double deadline) {
  // A child that cannot write its output may never read its input.
  pollfd files[] = {{input_, POLLOUT, 0}, {output_, POLLIN, 0}};
  while (!bytes.empty() && !has_ended_ && received_.size() < kMostLineBytes && wait_for(files, deadline)) {
    if (files[1].revents != 0) receive();
    const ssize_t count = ::write(input_, bytes.data(), bytes.size());
    if (count < 0 && errno == EPIPE) return;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::optional<std::string> Process::read_line(double deadline) {
  pollfd file = {output_, POLLIN, 0};
  while (received_.find('\n') == std::string::npos && received_.size() < kMostLineBytes && !has_ended_) {
    if (!wait_for({&file, 1}, deadline)) return std::nullopt;
    receive();
  }
  if (received_.empty()) return std::nullopt;
  std::string line = received_.substr(0, received_.find('\n'));
  received_.erase(0, line.size() + 1);
  return line;
}

std::string Process::wait() {
  // It may have closed its output and gone on.
  siginfo_t ended = {};
  for (const double deadline = clock_seconds() + 1; ended.si_pid == 0 && clock_seconds() < deadline;
       usleep(200))
    waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
  if (ended.si_pid == 0) return "it closed its output";
  if (ended.si_code != CLD_EXITED) return strsignal(ended.si_status);
  return ended.si_status == 0 ? "" : fmt::format("exit status {}", ended.si_status);
}

Process::Body shell(const std::string& command) {
  return [command] {
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    throw std::system_error(errno, std::generic_category(), "cannot run /bin/sh");
  };
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("/._-+", c) != nullptr;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

bool run_all(const std::vector<Process::Body>& bodies, double deadline,
             const std::function<void()>& on_finished) {
  cpu_set_t cpus;
  const int width = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  std::deque<Process> running;
  for (auto next = bodies.begin(); next != bodies.end() || !running.empty(); running.pop_front()) {
    while (next != bodies.end() && std::ssize(running) < width) running.emplace_back(*next++);
    Process& oldest = running.front();
    std::string output;
    while (const std::optional<std::string> line = oldest.read_line(deadline)) {
      if (output.size() < kMostErrorBytes) output += "\n" + line->substr(0, kMostErrorBytes);
    }
    if (!oldest.has_ended()) return false;
    if (const std::string failure = oldest.wait(); !failure.empty())
      throw std::runtime_error(failure + output);
    if (on_finished) on_finished();
  }
  return true;
}

}  // namespace tilewright::host
