// The real Bench: a probe in a child process, here or at the other end of the user's runner.
#pragma once

#include "host/process.h"
#include "tuning/measure/probe_builder.h"
#include "tuning/measure/workload.h"

namespace tilewright::tuning {

struct DeviceOptions {
  std::string target;
  /// A command line in which {} stands for the probe, or which is followed by it. Empty runs it directly.
  std::string runner;
  std::string compiler;
  std::string isa;  // empty for the best
  int threads;      // 0 for the device's default
  std::filesystem::path folder;
};

class Device : public Bench {
 public:
  /// Builds the probe and starts it. Here as later, a compiler or a runner that fails is a
  /// std::runtime_error.
  explicit Device(const DeviceOptions& options);

  const Target& target() const { return target_; }
  /// Whether the probe's runtime came from source, which can take minutes.
  bool has_built_runtime() const { return builder_.has_built_runtime(); }

  std::vector<Task> tasks;

  double now() override { return host::clock_seconds(); }
  double compile_seconds() override { return compile_seconds_; }
  const Space& open(std::size_t job) override { return open(tasks[job].make()); }
  const Space& open(std::unique_ptr<Workload> workload);
  Outcome seat(Seat seat, const std::string& rules, double deadline) override;
  Outcome time(Seat first, std::span<Pair> pairs, double deadline) override;
  void hold_out() override;
  std::optional<Part> narrow(const std::vector<bool>& much_slower, const std::string& best_rules) override;
  double cpu_share() override;
  void refresh() override;

 private:
  struct Occupant {
    std::optional<std::string> rules;
    Payload payload;
    bool is_in_probe = false;
  };

  Target start();
  /// Leaves the reply in `reply`. After anything but a reply, the probe is gone.
  Outcome ask(const Message& message, double limit, double deadline, std::string& reply);
  Outcome send(Seat seat, const Payload& payload, double deadline);
  Outcome fill_seat(Seat seat, double deadline);
  Outcome candidate_outcome(const Outcome& outcome);
  double time_limit() const;

  DeviceOptions options_;
  ProbeBuilder builder_;
  std::optional<host::Process> probe_;
  bool is_open_ = false;  // whether the probe has the workload's operands
  bool is_held_out_ = false;
  bool has_reference_ = false;
  std::unique_ptr<Workload> workload_;
  std::optional<Payload> reference_;
  Occupant seats_[2];
  double rival_seconds_ = 0;  // that it took to seat the slowest rival
  double compile_seconds_ = 0;
  Target target_;
};

}  // namespace tilewright::tuning
