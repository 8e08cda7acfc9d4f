// The executor as the tool calls it: the functions of tilewright/program.h, with C++ types.
#pragma once

#include <cstddef>
#include <cstdint>

#include "contract/basics.h"
#include "tilewright/context.h"
#include "tilewright/program.h"

namespace tilewright::detail {

using Program = tilewright_program;

/// Which of the program's own checks refused a call. They are those of the phase that the call runs: the
/// prepare phase for the first two calls below, and the run phase for the others.
///
/// A caller that passes one of these reports the location itself, so the message then leaves the location
/// out.
struct FailedCheck {
  enum class List : std::uint8_t {
    none,    // the call succeeded, or was refused for another reason
    checks,  // Phase::checks
    steps,   // Phase::steps, where it is a RequireStep
  };

  List list = List::none;
  int32_t index = 0;
};

/// The tensor of a program's weights file is this, and then the program's constants.
struct alignas(kCacheLine) WeightsFileMark {
  std::uint64_t identity;  // as in Plan::weights_identity
};

/// For timing steps. `reached` gets the number of steps that are done, before each step and after the last.
struct StepObserver {
  void (*reached)(void* state, int32_t done);
  void* state;
};

Status prepared_bytes(Program program, const tilewright_view* weights, std::size_t* bytes,
                      std::size_t* workspace_bytes, FailedCheck* failed = nullptr);
Status prepare(Program program, const tilewright_view* weights, void* prepared, std::size_t bytes,
               const Context& context, FailedCheck* failed = nullptr);
Status result_shapes(Program program, const void* prepared, const tilewright_view* arguments,
                     int64_t* const* shapes, FailedCheck* failed = nullptr);
Status workspace_bytes(Program program, const void* prepared, const tilewright_view* arguments,
                       const tilewright_view* results, const Context& context, std::size_t* bytes,
                       FailedCheck* failed = nullptr);
Status run(Program program, const void* prepared, const tilewright_view* arguments,
           const tilewright_view* results, const Context& context, FailedCheck* failed = nullptr,
           const StepObserver* observer = nullptr);
Status run_dense(Program program, const void* prepared, const void* const* data, const Context& context);

/// The most scratch memory that one step of a plan's run phase needs. No size that it depends on may be
/// dynamic.
int64_t static_scratch_bytes(const void* plan, int threads);

}  // namespace tilewright::detail
