// What a benchmark suite is made of. A suite builds one Case at a time and hands it to the harness, which
// checks and times every contender, prints a row, and ends with geometric means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "harness/shapes.h"

namespace tilewright::bench {

enum class Role {
  ours,   // one in each case
  peer,   // the fastest correct one sets the ratio
  shown,  // has a column and a geometric mean of its own, but does not set the ratio
  limit,  // like `shown`, but it only reads the operands, so no contender can be much faster
};

struct Contender {
  /// Its column. Contenders that share a name are one library's ways to do the job; the best fills the
  /// column.
  std::string name;
  Role role = Role::peer;
  /// The entry point or kernel that does the work.
  std::string kernel;
  /// The timed call. It owns or borrows what it needs, and throws if the library refuses.
  std::function<void()> run;
};

struct Case {
  std::string group;
  std::string name;
  /// Operations or bytes in one call.
  double work = 0;
  std::vector<Contender> contenders = {};
  /// Spoils the output, so that a contender cannot pass with another's result.
  std::function<void()> clear = {};
  /// Compares what `contender` has just written with a plain reference.
  std::function<bool(const Contender& contender)> check = {};
  /// What our call needs for each thread.
  std::size_t workspace_bytes = 0;
};

/// What a whole process runs under. Libraries read these once, so each combination is a process of its own.
struct Conditions {
  int threads = 1;
  /// Empty, "avx2" or "no-amx": the cap on everyone's instructions.
  std::string cap = {};
};

/// One thread and two, each with all instructions and with none beyond AVX2.
inline std::vector<Conditions> every_condition() { return {{1}, {2}, {1, "avx2"}, {2, "avx2"}}; }

/// The instruction whose best rate a suite is shown beside.
enum class Peak { none, f32, f64, bf16, int8 };

class Session {
 public:
  virtual ~Session() = default;

  virtual const Conditions& conditions() const = 0;
  /// The rows of the shape file that pass the filter.
  virtual const std::vector<Shape>& shapes() const = 0;
  /// All the shapes that the command line names, for a suite that has others by default. It may be empty.
  virtual const std::vector<Shape>& given_shapes() const = 0;
  /// For a suite that makes up its own shapes.
  virtual std::uint64_t seed() const = 0;
  /// Whether a case passes the filter. Ask before building one that is not from shapes().
  virtual bool wants_case(const std::string& group, const std::string& name) const = 0;
  /// Whether --contenders leaves this one in. Asking only saves its set-up: measure() drops the others.
  virtual bool wants_contender(const std::string& name) const = 0;
  virtual void measure(Case measured) = 0;
};

struct Library {
  std::string name;
  /// Its version and the kernels that it chose, or "missing".
  std::string description;
};

struct Suite {
  std::string name;
  std::string title;
  /// Of Case::work per nanosecond: "GFLOP/s", "GOP/s" or "GB/s".
  std::string unit;
  /// The columns, ours first. One that no case fills stays empty.
  std::vector<std::string> columns;
  std::function<void(Session&)> run;
  Peak peak = Peak::none;
  /// The runs that `make bench` makes. It adds one without AMX where that could matter.
  std::vector<Conditions> runs = {{}};
  bool amx_matters = false;
  /// Lists the suite's peers, unless they are the usual ones of peers/peers.h.
  std::vector<Library> (*peers)() = nullptr;
};

/// Call it from the initializer of a constant in the suite's file.
bool add_suites(const std::vector<Suite>& more);
const std::vector<Suite>& suites();

/// Uninitialized memory that starts on a cache line, which every library prefers.
inline std::shared_ptr<void> allocate(std::size_t bytes) {
  void* memory = std::aligned_alloc(64, (bytes / 64 + 1) * 64);
  if (memory == nullptr) throw std::bad_alloc();
  return {memory, [](void* block) { std::free(block); }};
}

inline constexpr const char* kOurs = "tilewright";

}  // namespace tilewright::bench
