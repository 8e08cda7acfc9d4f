// The calls of tilewright/program.h, each as a sequence of the executor's calls.
#include <algorithm>

#include "c_api/convert.h"
#include "os/float_state.h"
#include "plan/executor.h"
#include "support/scratch.h"

namespace tilewright::detail {
namespace {

Status measure_run(Executor& call, Program program, const void* prepared, const tilewright_view* arguments,
                   const Context& context) {
  TILEWRIGHT_TRY(call.open(program, &Plan::run, context));
  TILEWRIGHT_TRY(call.use_prepared(prepared));
  return call.measure(arguments);
}

Status open_static(Executor& call, Program program, const void* prepared, const Context& context) {
  TILEWRIGHT_TRY(call.open(program, &Plan::run, context));
  if (call.frame().plan().is_static != 0) return call.use_prepared(prepared);
  return Status::error(StatusCode::invalid_argument, "%s: this call is only for a program of static shapes",
                       call.name());
}

/// Stores the two entries to the kernel that is the whole program, if there is one.
bool get_only_kernel(Frame& frame, Kernel* entries) {
  const KernelStep* only =
      frame.plan().is_one_step != 0 ? whole_kernel(frame, frame[frame.plan().run.steps][0]) : nullptr;
  if (only == nullptr || only->operands.count != 0) return false;
  frame.get_kernels(only->group, entries);
  return true;
}

/// A small matmul takes less time than the executor's checks do. This runs a program that is one kernel and
/// has no weights, if nothing about the call is in doubt, and otherwise does nothing.
[[gnu::noinline]] bool try_only_kernel(Program program, const void* const* data, const Context& context) {
  Frame frame;
  if (program == nullptr || data == nullptr || !frame.open(program, context)) return false;
  const Plan& plan = frame.plan();
  const bool has_sound_context =
      context.threads >= 0 && (context.workspace != nullptr || context.workspace_bytes == 0);
  const bool has_weights = plan.prepare.arguments.count != 0 || plan.weights_identity != 0;
  if (plan.is_one_step == 0 || has_weights || !has_sound_context) return false;
  std::transform(data, data + plan.run.arguments.count + plan.run.results.count, frame.bases + kFirstTensor,
                 address_of);
  Kernel entries[2];
  if (!is_plainly_apart(frame, plan.run, 0) || !get_only_kernel(frame, entries)) return false;
  const os::RoundingToNearest rounding;
  entries[0](frame.bases);
  return true;
}

// Each of these two has a Frame, and the stack should hold one at a time.
[[gnu::noinline]] Status run_static(Program program, const void* prepared, const void* const* data,
                                    const Context& context, bool checks_memory) {
  Executor call;
  TILEWRIGHT_TRY(open_static(call, program, prepared, context));
  TILEWRIGHT_TRY(c_api::require(call.name(), "data", data));
  TILEWRIGHT_TRY(call.measure(nullptr, data));
  if (checks_memory) TILEWRIGHT_TRY(call.check_memory());
  return call.execute();
}

Status select(tilewright_program program, const void* prepared, const tilewright_context* context,
              tilewright_selected* selected) {
  Executor call;
  TILEWRIGHT_TRY(open_static(call, program, prepared, c_api::context_of(context)));
  TILEWRIGHT_TRY(c_api::require(call.name(), "selected", selected));
  Kernel entries[2] = {};
  get_only_kernel(call.frame(), entries);
  *selected = {reinterpret_cast<void (*)()>(entries[1]),
               {},
               program,
               prepared,
               context != nullptr ? *context : tilewright_context{}};
  static_assert(sizeof selected->memory == kFirstTensor * sizeof(Address));
  std::copy_n(call.frame().bases, kFirstTensor, selected->memory);
  return {};
}

Status check_weights(Program program, const tilewright_view* tensor, std::uint64_t bytes,
                     const void** prepared) {
  Executor call;
  TILEWRIGHT_TRY(call.open(program, &Plan::run, {}));
  TILEWRIGHT_TRY(c_api::require(call.name(), "the tensor", tensor));
  TILEWRIGHT_TRY(c_api::require(call.name(), "prepared", static_cast<const void*>(prepared)));
  if (call.frame().plan().weights_identity == 0)
    return Status::error(StatusCode::invalid_argument, "%s: the program has no weights file", call.name());
  if (tensor->type != TILEWRIGHT_U8 || tensor->rank != 1 || tensor->shape == nullptr ||
      static_cast<std::uint64_t>(tensor->shape[0]) != bytes) {
    return Status::error(StatusCode::invalid_argument,
                         "%s: the weights have another size than those that were compiled with this library",
                         call.name());
  }
  TILEWRIGHT_TRY(call.use_prepared(tensor->data));
  *prepared = tensor->data;
  return {};
}

}  // namespace

Status prepared_bytes(Program program, const tilewright_view* weights, std::size_t* bytes,
                      std::size_t* workspace_bytes, FailedCheck* failed) {
  Executor call(failed);
  int64_t kept = 0;
  int64_t temporary = 0;
  TILEWRIGHT_TRY(call.open(program, &Plan::prepare, {}));
  TILEWRIGHT_TRY(call.measure(weights));
  TILEWRIGHT_TRY(call.prepared_bytes(kept));
  TILEWRIGHT_TRY(call.workspace_bytes(temporary));
  if (bytes != nullptr) *bytes = kept;
  if (workspace_bytes != nullptr) *workspace_bytes = workspace_for(temporary);
  return {};
}

Status prepare(Program program, const tilewright_view* weights, void* prepared, std::size_t bytes,
               const Context& context, FailedCheck* failed) {
  Executor call(failed);
  TILEWRIGHT_TRY(call.open(program, &Plan::prepare, context));
  TILEWRIGHT_TRY(call.measure(weights));
  return call.prepare(prepared, bytes);
}

Status result_shapes(Program program, const void* prepared, const tilewright_view* arguments,
                     int64_t* const* shapes, FailedCheck* failed) {
  Executor call(failed);
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, {}));
  if (call.phase().results.count != 0)
    TILEWRIGHT_TRY(c_api::require(call.name(), "the list of shapes", shapes));
  for (const PlanTensor& result : call.frame()[call.phase().results]) {
    if (int64_t* shape = *shapes++) call.frame().evaluate(result.shape, shape);
  }
  return {};
}

Status workspace_bytes(Program program, const void* prepared, const tilewright_view* arguments,
                       const tilewright_view* results, const Context& context, std::size_t* bytes,
                       FailedCheck* failed) {
  Executor call(failed);
  int64_t needed = 0;
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, context));
  TILEWRIGHT_TRY(c_api::require(call.name(), "bytes", bytes));
  if (results != nullptr) TILEWRIGHT_TRY(call.take_results(results));
  TILEWRIGHT_TRY(call.workspace_bytes(needed));
  *bytes = workspace_for(needed);
  return {};
}

Status run(Program program, const void* prepared, const tilewright_view* arguments,
           const tilewright_view* results, const Context& context, FailedCheck* failed,
           const StepObserver* observer) {
  Executor call(failed);
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, context));
  TILEWRIGHT_TRY(call.take_results(results));
  TILEWRIGHT_TRY(call.check_memory());
  return call.execute(observer);
}

Status run_dense(Program program, const void* prepared, const void* const* data, const Context& context) {
  return try_only_kernel(program, data, context) ? Status()
                                                 : run_static(program, prepared, data, context, true);
}

}  // namespace tilewright::detail

namespace detail = tilewright::detail;
using tilewright::c_api::context_of;
using tilewright::c_api::to_c;

tilewright_status tilewright_program_prepared_bytes(tilewright_program program,
                                                    const tilewright_view* weights, size_t* bytes,
                                                    size_t* workspace_bytes) {
  return to_c(detail::prepared_bytes(program, weights, bytes, workspace_bytes));
}

tilewright_status tilewright_program_prepare(tilewright_program program, const tilewright_view* weights,
                                             void* prepared, size_t bytes,
                                             const tilewright_context* context) {
  return to_c(detail::prepare(program, weights, prepared, bytes, context_of(context)));
}

tilewright_status tilewright_program_check_weights(tilewright_program program, const tilewright_view* tensor,
                                                   uint64_t bytes, const void** prepared) {
  return to_c(detail::check_weights(program, tensor, bytes, prepared));
}

tilewright_status tilewright_program_result_shapes(tilewright_program program, const void* prepared,
                                                   const tilewright_view* arguments, int64_t* const* shapes) {
  return to_c(detail::result_shapes(program, prepared, arguments, shapes));
}

tilewright_status tilewright_program_workspace_bytes(tilewright_program program, const void* prepared,
                                                     const tilewright_view* arguments,
                                                     const tilewright_view* results,
                                                     const tilewright_context* context, size_t* bytes) {
  return to_c(detail::workspace_bytes(program, prepared, arguments, results, context_of(context), bytes));
}

tilewright_status tilewright_program_run(tilewright_program program, const void* prepared,
                                         const tilewright_view* arguments, const tilewright_view* results,
                                         const tilewright_context* context) {
  return to_c(detail::run(program, prepared, arguments, results, context_of(context)));
}

tilewright_status tilewright_program_run_dense(tilewright_program program, const void* prepared,
                                               const void* const* data, const tilewright_context* context) {
  return to_c(detail::run_dense(program, prepared, data, context_of(context)));
}

tilewright_code tilewright_program_run_selected(const tilewright_selected* selected,
                                                const void* const* data) {
  return static_cast<tilewright_code>(
      detail::run_static(selected->program, selected->prepared, data, context_of(&selected->context), false)
          .code());
}

tilewright_status tilewright_program_select(tilewright_program program, const void* prepared,
                                            const tilewright_context* context,
                                            tilewright_selected* selected) {
  return to_c(detail::select(program, prepared, context, selected));
}
