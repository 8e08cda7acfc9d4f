// A job as the probe runs it: its operands, and what a candidate's rules come to.
#pragma once

#include <memory>

#include "kernels/matmul_kernels.h"
#include "tuning/probe/protocol.h"
#include "tuning/search/session.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

struct Message {
  probe::Verb verb;
  std::int32_t number = 0;
  std::vector<std::string> parts = {};
};

template <class T>
std::string bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// What goes in a seat: the parts that follow the kernels' numbers.
struct Payload {
  std::vector<gen::KernelRecipe> kernels;
  std::vector<std::string> parts;
  std::shared_ptr<const void> owner = {};  // of what the recipes refer to
};

class Workload {
 public:
  virtual ~Workload() = default;

  virtual const Space& space() const = 0;
  virtual Message opening() const = 0;
  /// For a family, the shapes of its race.
  virtual Message held_out_opening() const { return opening(); }
  /// As Bench::narrow.
  virtual std::optional<Part> narrow(const std::vector<bool>& /*much_slower*/,
                                     const std::string& /*best_rules*/) {
    return std::nullopt;
  }
  /// Throws std::runtime_error if the rules cannot be compiled.
  virtual Payload payload(const std::string& rules) const = 0;
  /// The candidate whose results the others must match, where the probe cannot work them out.
  virtual std::optional<Payload> reference() const { return std::nullopt; }
};

/// A workload is made only when its turn comes, as a shape file may hold far more than a budget reaches.
struct Task {
  Job job;
  std::function<std::unique_ptr<Workload>()> make;
  /// Those whose peak it is read against.
  std::optional<gen::MatmulTypes> types = {};
};

/// The CPU that is being tuned, as its probe describes it.
struct Target {
  gen::Machine machine;
  detail::Cpu cpu;
  std::string cpu_name;
  Hardware hardware;
  std::int64_t memory_bytes;  // 0 if it is not known
};

}  // namespace tilewright::tuning
