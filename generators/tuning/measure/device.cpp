#include "tuning/measure/device.h"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

namespace tilewright::tuning {
namespace {

using Outcome = Bench::Outcome;
using Kind = Outcome::Kind;
using probe::Verb;

/// For a runner to copy the probe and start it.
constexpr double kStartSeconds = 60;
constexpr double kCompileSeconds = 60;
/// A candidate may take this long, and this many times as long as its rival.
constexpr double kLeastTimeLimit = 2;
constexpr double kMostSlowdown = 30;
constexpr std::size_t kMostChatterBytes = 2000;

std::string command_line(const std::string& runner, const std::string& program) {
  if (runner.empty()) return "exec " + program;
  if (runner.find("{}") == std::string::npos) return runner + " " + program;
  std::string line = runner;
  for (std::size_t at = 0; (at = line.find("{}", at)) != std::string::npos; at += program.size())
    line.replace(at, 2, program);
  return line;
}

/// Whatever else the child prints goes to `chatter`.
std::optional<std::string> read_reply(host::Process& process, double deadline, std::string& chatter) {
  while (const std::optional<std::string> line = process.read_line(deadline)) {
    if (const std::size_t mark = line->find(probe::kReplyMark); mark != std::string::npos)
      return line->substr(mark + std::strlen(probe::kReplyMark));
    if (chatter.size() < kMostChatterBytes) chatter += "\n" + line->substr(0, kMostChatterBytes);
  }
  return std::nullopt;
}

std::string how_it_ended(host::Process& process) {
  const std::string failure = process.wait();
  return failure.empty() ? "it ended without an answer" : failure;
}

}  // namespace

Device::Device(const DeviceOptions& options)
    : options_(options),
      builder_(options.target, options.compiler, !options.runner.empty(), options.folder),
      target_(start()) {}

Target Device::start() {
  refresh();
  builder_.link();
  probe_.emplace(host::shell(command_line(options_.runner, host::shell_word(builder_.program()))));
  const auto refuse = [&](const std::string& why) {
    return std::runtime_error(options_.runner.empty()
                                  ? "cannot run the measuring program: " + why
                                  : fmt::format("the runner '{}' failed: {}", options_.runner, why));
  };
  std::string chatter;
  if (!read_reply(*probe_, now() + kStartSeconds, chatter))
    throw refuse(
        (probe_->has_ended() ? how_it_ended(*probe_) : fmt::format("no answer in {} s", kStartSeconds)) +
        chatter);
  std::string reply;
  if (const Outcome outcome =
          ask({Verb::set_up, options_.threads, {options_.isa}}, kStartSeconds, INFINITY, reply);
      outcome.kind != Kind::ok)
    throw refuse(outcome.why + (probe_ ? "" : "\nIt must pass on both standard input and standard output."));

  std::istringstream words(reply);
  std::string ok, isa, family;
  Target target = {};
  Hardware& hardware = target.hardware;
  words >> ok >> isa >> family >> hardware.threads >> hardware.l1_bytes >> hardware.l2_bytes >>
      target.memory_bytes >> std::ws;
  std::getline(words, target.cpu_name);
  const auto* cpu = std::ranges::find(detail::kCpuNames, family);
  if (!words || cpu == std::end(detail::kCpuNames)) throw refuse("it garbled the answer: " + reply);
  target.machine = gen::find_machine(options_.target, isa);
  target.cpu = static_cast<detail::Cpu>(cpu - detail::kCpuNames);
  // A runner may land on another machine each time.
  const auto identity = [](const Target& each) {
    return std::tie(each.cpu_name, each.cpu, each.machine.isa, each.hardware.threads);
  };
  if (!tasks.empty() && identity(target) != identity(target_))
    throw refuse("it has moved to another CPU: " + reply);
  return target;
}

void Device::refresh() {
  probe_.reset();
  is_open_ = has_reference_ = seats_[kRival].is_in_probe = seats_[kCandidate].is_in_probe = false;
}

const Space& Device::open(std::unique_ptr<Workload> workload) {
  seats_[kRival] = seats_[kCandidate] = {};
  reference_.reset();
  workload_ = std::move(workload);
  reference_ = workload_->reference();
  is_open_ = is_held_out_ = has_reference_ = false;
  rival_seconds_ = 0;
  return workload_->space();
}

void Device::hold_out() {
  is_held_out_ = true;
  is_open_ = seats_[kRival].is_in_probe = seats_[kCandidate].is_in_probe = false;
}

std::optional<Part> Device::narrow(const std::vector<bool>& much_slower, const std::string& best_rules) {
  hold_out();
  return workload_->narrow(much_slower, best_rules);
}

double Device::cpu_share() {
  if (!probe_) start();
  std::string reply;
  const Outcome outcome = ask({Verb::cpu_share}, kStartSeconds, INFINITY, reply);
  std::istringstream words(reply);
  double share = 0;
  if (std::string ok; outcome.kind != Kind::ok || !(words >> ok >> share))
    throw std::runtime_error("the measuring program did not say how busy the machine is: " + outcome.why +
                             reply);
  return share;
}

double Device::time_limit() const { return kLeastTimeLimit + kMostSlowdown * rival_seconds_; }

Outcome Device::ask(const Message& message, double limit, double deadline, std::string& reply) {
  const double end = std::min(now() + limit, deadline);
  const probe::Request request = {message.verb, message.number,
                                  static_cast<std::int32_t>(message.parts.size()),
                                  static_cast<std::int32_t>(std::clamp(end - now(), 0.0, 1e6)) + 2};
  std::string bytes = bytes_of(std::span(&request, 1));
  for (const std::string& part : message.parts) {
    const std::int64_t size = std::ssize(part);
    bytes.append(bytes_of(std::span(&size, 1))).append(part);
  }
  probe_->write(bytes, end);
  std::string chatter;
  if (const std::optional<std::string> line = read_reply(*probe_, end, chatter)) {
    reply = *line;
    return reply.starts_with("error ") ? Outcome{Kind::failed, reply.substr(6)} : Outcome{};
  }
  const Outcome outcome =
      probe_->has_ended() ? Outcome{Kind::failed, "it crashed: " + how_it_ended(*probe_) + chatter}
      : end == deadline   ? Outcome{Kind::late}
                          : Outcome{Kind::failed, fmt::format("it took more than {:.1f} s", limit)};
  refresh();
  return outcome;
}

/// Compiles the kernels that the probe finds it needs, until it needs none.
Outcome Device::send(Seat seat, const Payload& payload, double deadline) {
  for (std::string reply;;) {
    if (!probe_) start();
    Outcome outcome;
    if (!is_open_)
      outcome =
          ask(is_held_out_ ? workload_->held_out_opening() : workload_->opening(), INFINITY, deadline, reply);
    is_open_ = outcome.kind == Kind::ok;
    if (is_open_ && reference_ && !has_reference_ && &payload != &*reference_) {
      outcome = send(seat, *reference_, deadline);
      has_reference_ = outcome.kind == Kind::ok;
    }
    if (outcome.kind != Kind::ok) return outcome;

    std::vector<std::int32_t> numbers;
    for (const gen::KernelRecipe& kernel : payload.kernels) numbers.push_back(builder_.number_of(kernel));
    Message message = {Verb::seat, seat, {bytes_of<std::int32_t>(numbers)}};
    message.parts.insert(message.parts.end(), payload.parts.begin(), payload.parts.end());
    const double began = now();
    const bool is_trusted = seat == kRival || &payload != &seats_[seat].payload;
    outcome = ask(message, is_trusted ? INFINITY : time_limit(), deadline, reply);
    if (is_trusted) rival_seconds_ = std::max(rival_seconds_, now() - began);
    if (outcome.kind != Kind::ok || !reply.starts_with("need")) return outcome;

    std::vector<gen::KernelRecipe> needed;
    std::istringstream places(reply.substr(4));
    for (std::size_t place = 0; places >> place;) needed.push_back(payload.kernels.at(place));
    refresh();
    const double compiling_from = now();
    try {
      if (!builder_.compile(needed, std::min(deadline, now() + kCompileSeconds)))
        outcome = now() >= deadline ? Outcome{Kind::late}
                                    : Outcome{Kind::failed, "its kernels took too long to compile"};
    } catch (const std::runtime_error& error) {
      outcome = {Kind::failed, fmt::format("its kernels do not compile: {}", error.what())};
    }
    if (outcome.kind == Kind::ok) builder_.link();
    compile_seconds_ += now() - compiling_from;
    if (outcome.kind != Kind::ok) return outcome;
  }
}

Outcome Device::fill_seat(Seat seat, double deadline) {
  if (seats_[seat].is_in_probe) return {};
  const Outcome outcome = send(seat, seats_[seat].payload, deadline);
  seats_[seat].is_in_probe = outcome.kind == Kind::ok;
  return outcome;
}

/// A candidate that failed may have spoilt the operands. And if it was the runner that failed, starting again
/// throws, so that the candidate is not blamed.
Outcome Device::candidate_outcome(const Outcome& outcome) {
  if (outcome.kind == Kind::failed) start();
  return outcome;
}

Outcome Device::seat(Seat seat, const std::string& rules, double deadline) {
  if (seats_[seat].rules != rules) {
    seats_[seat] = {};
    try {
      seats_[seat] = {rules, workload_->payload(rules)};
    } catch (const std::runtime_error& error) {
      return {Kind::failed, error.what()};
    }
  }
  return candidate_outcome(fill_seat(seat, deadline));
}

Outcome Device::time(Seat first, std::span<Pair> pairs, double deadline) {
  // The probe starts again for a candidate's kernels, without the rival.
  Outcome outcome;
  while (outcome.kind == Kind::ok && !(seats_[kRival].is_in_probe && seats_[kCandidate].is_in_probe))
    outcome = fill_seat(seats_[kRival].is_in_probe ? kCandidate : kRival, deadline);
  std::string reply;
  if (outcome.kind == Kind::ok) outcome = ask({Verb::time, first}, 2 * time_limit(), deadline, reply);
  std::istringstream words(reply);
  const auto read = [&](Pair& pair) { return words >> pair[0] >> pair[1] && pair[0] > 0 && pair[1] > 0; };
  if (std::string ok; outcome.kind == Kind::ok && !(words >> ok && std::ranges::all_of(pairs, read)))
    outcome = {Kind::failed, "the answer was garbled: " + reply};
  return candidate_outcome(outcome);
}

}  // namespace tilewright::tuning
