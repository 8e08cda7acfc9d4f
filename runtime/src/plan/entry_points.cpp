// The calls of tilewright/program.h, each as a sequence of the executor's stages.
#include "c_api/convert.h"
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

Status run_dense(const tilewright_selected& selected, const Address* tensors) {
  Executor call;
  TILEWRIGHT_TRY(call.open({selected.program}, &Plan::run, c_api::context_of(&selected.context)));
  TILEWRIGHT_TRY(call.use_prepared(selected.prepared));
  TILEWRIGHT_TRY(call.measure(nullptr, tensors));
  return call.execute();
}

int run_selected(const void* addresses) {
  const auto* bases = static_cast<const Address*>(addresses);
  return static_cast<int>(
      run_dense(*at_address<const tilewright_selected>(bases[kSelected]), bases + kFirstTensor).code());
}

Status select(tilewright_program program, const void* prepared, const tilewright_context* context,
              tilewright_selected* selected) {
  Executor call;
  TILEWRIGHT_TRY(call.open({program}, &Plan::run, c_api::context_of(context)));
  TILEWRIGHT_TRY(c_api::require(call.name(), "selected", selected));
  if (call.frame().plan().is_static == 0) {
    return Status::error(StatusCode::invalid_argument, "%s: only a program of static shapes can be selected",
                         call.name());
  }
  TILEWRIGHT_TRY(call.use_prepared(prepared));
  const Kernel kernel = call.only_kernel();
  *selected = {kernel != nullptr ? kernel : run_selected,
               {0, call.frame().bases[kConstants], call.frame().bases[kPrepared], 0},
               program,
               prepared,
               context != nullptr ? *context : tilewright_context{}};
  return {};
}

}  // namespace

Status prepared_bytes(Program program, const tilewright_view* weights, std::size_t* bytes,
                      std::size_t* workspace_bytes) {
  Executor call;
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
               const Context& context) {
  Executor call;
  TILEWRIGHT_TRY(call.open(program, &Plan::prepare, context));
  TILEWRIGHT_TRY(call.measure(weights));
  return call.prepare(prepared, bytes);
}

Status result_shapes(Program program, const void* prepared, const tilewright_view* arguments,
                     int64_t* const* shapes) {
  Executor call;
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, {}));
  if (call.phase().results.count != 0)
    TILEWRIGHT_TRY(c_api::require(call.name(), "the list of shapes", shapes));
  for (const PlanTensor& result : call.frame()[call.phase().results]) {
    if (int64_t* shape = *shapes++) call.frame().evaluate(result.shape, shape);
  }
  return {};
}

Status workspace_bytes(Program program, const void* prepared, const tilewright_view* arguments,
                       const tilewright_view* results, const Context& context, std::size_t* bytes) {
  Executor call;
  int64_t needed = 0;
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, context));
  TILEWRIGHT_TRY(c_api::require(call.name(), "bytes", bytes));
  if (results != nullptr) TILEWRIGHT_TRY(call.take_results(results));
  TILEWRIGHT_TRY(call.workspace_bytes(needed));
  *bytes = workspace_for(needed);
  return {};
}

Status run(Program program, const void* prepared, const tilewright_view* arguments,
           const tilewright_view* results, const Context& context) {
  Executor call;
  TILEWRIGHT_TRY(measure_run(call, program, prepared, arguments, context));
  TILEWRIGHT_TRY(call.take_results(results));
  TILEWRIGHT_TRY(call.check_memory());
  return call.execute();
}

}  // namespace tilewright::detail

namespace detail = tilewright::detail;
using tilewright::c_api::context_of;
using tilewright::c_api::to_c;

tilewright_status tilewright_program_prepared_bytes(tilewright_program program,
                                                    const tilewright_view* weights, size_t* bytes,
                                                    size_t* workspace_bytes) {
  return to_c(detail::prepared_bytes({program}, weights, bytes, workspace_bytes));
}

tilewright_status tilewright_program_prepare(tilewright_program program, const tilewright_view* weights,
                                             void* prepared, size_t bytes,
                                             const tilewright_context* context) {
  return to_c(detail::prepare({program}, weights, prepared, bytes, context_of(context)));
}

tilewright_status tilewright_program_result_shapes(tilewright_program program, const void* prepared,
                                                   const tilewright_view* arguments, int64_t* const* shapes) {
  return to_c(detail::result_shapes({program}, prepared, arguments, shapes));
}

tilewright_status tilewright_program_workspace_bytes(tilewright_program program, const void* prepared,
                                                     const tilewright_view* arguments,
                                                     const tilewright_view* results,
                                                     const tilewright_context* context, size_t* bytes) {
  return to_c(detail::workspace_bytes({program}, prepared, arguments, results, context_of(context), bytes));
}

tilewright_status tilewright_program_run(tilewright_program program, const void* prepared,
                                         const tilewright_view* arguments, const tilewright_view* results,
                                         const tilewright_context* context) {
  return to_c(detail::run({program}, prepared, arguments, results, context_of(context)));
}

tilewright_status tilewright_program_select(tilewright_program program, const void* prepared,
                                            const tilewright_context* context,
                                            tilewright_selected* selected) {
  return to_c(detail::select(program, prepared, context, selected));
}
