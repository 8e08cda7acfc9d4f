// The schedules that may be tried for one job, as a start and the changes that lead from one to another.
// A schedule is the text of its rules, just as it will be written out. A space knows nothing of timings.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilewright::tuning {

/// The names that --keys takes. Each knob belongs to one.
inline const std::vector<std::string> kKeyNames = {"tile",   "block",  "order",    "pack",
                                                   "layout", "unroll", "prefetch", "threads"};

struct Knob {
  /// Empty for a knob that replaces whole rules, which is left alone when only some keys are to be tuned.
  std::string key;
  bool needs_kernels = false;
  /// The part of the job's time that it can affect.
  double share = 1;
};

struct Change {
  /// Says what is set, as in "block.k = 256", whatever it was before.
  std::string label;
  std::function<std::string()> rules;
};

class Space {
 public:
  virtual ~Space() = default;

  virtual std::string start() const = 0;
  virtual std::vector<Knob> knobs() const = 0;
  /// The other settings of one knob, the most promising first.
  virtual std::vector<Change> changes(std::size_t knob, const std::string& rules) const = 0;
  /// Equal for rules that run alike. Nothing for rules that are not valid, or that the caches rule out.
  virtual std::optional<std::string> signature(const std::string& rules) const = 0;
};

/// What a space knows of the machine, besides its registers.
struct Hardware {
  int threads;
  std::int64_t l1_bytes;
  std::int64_t l2_bytes;
};

}  // namespace tilewright::tuning
