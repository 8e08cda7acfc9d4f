// A program that is compiled just in time, for this CPU. It has the plan and the kernels that `compile` would
// ship for it, and the runtime's executor runs it. This header does not include Halide's.
#pragma once

#include <memory>
#include <span>

#include "program/program.h"
#include "tilewright/context.h"
#include "tilewright/program.h"

namespace tilewright::detail {
struct StepObserver;
}

namespace tilewright::gen {

struct StepSummary {
  std::string text;  // its kind, in one word, and then its shape
  double multiply_adds;
  Origin origin;
};

class Executable {
 public:
  // `expected` has a view for each of the function's arguments, or none. With views, only the kernels are
  // compiled that those shapes and scalars need, and no others may be passed. The program must outlive this.
  // Throws InputError and ScheduleError.
  Executable(Program& program, const Schedule& schedule, std::span<const tilewright_view> expected = {},
             const Machine& machine = host_machine());
  ~Executable();

  // For the calls of tilewright/program.h.
  tilewright_program program() const;

  // Those below take a view for each of the function's arguments, weights included. They throw InputError,
  // which gives the location of a check that fails. If there are weights, `prepare` comes first.
  void prepare(std::span<const tilewright_view> arguments, const Context& context = {});
  std::vector<std::vector<std::int64_t>> result_shapes(std::span<const tilewright_view> arguments) const;
  std::size_t workspace_bytes(std::span<const tilewright_view> arguments, const Context& context = {}) const;
  void run(std::span<const tilewright_view> arguments, std::span<const tilewright_view> results,
           const Context& context = {}, const detail::StepObserver* observer = nullptr) const;
  // Those that `run` takes.
  std::vector<StepSummary> steps(std::span<const tilewright_view> arguments) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilewright::gen
