#include "threads/parallel.h"

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "threads/pool.h"

namespace tilewright::detail {
namespace {

#if defined(__x86_64__)
// Kernels never use the x87 unit, whose state makes fegetenv slow.
using FloatModes = unsigned;
FloatModes current_float_modes() { return __builtin_ia32_stmxcsr(); }
void set_float_modes(FloatModes modes) { __builtin_ia32_ldmxcsr(modes); }
#else
using FloatModes = std::fenv_t;
FloatModes current_float_modes() {
  FloatModes modes;
  std::fegetenv(&modes);
  return modes;
}
void set_float_modes(const FloatModes& modes) { std::fesetenv(&modes); }
#endif

struct Job {
  Piece piece;
  const void* closure;
  int64_t pieces;
  FloatModes modes;
  std::atomic<int64_t> next{0};
};

void work(void* closure, int64_t worker) {
  Job& job = *static_cast<Job*>(closure);
  const FloatModes own_modes = current_float_modes();
  set_float_modes(job.modes);
  for (int64_t piece = job.next++; piece < job.pieces; piece = job.next++) {
    job.piece(job.closure, static_cast<int>(worker), piece);
  }
  set_float_modes(own_modes);
}

}  // namespace

Status check_context(const char* operation, const Context& context) {
  if (context.threads < 0) {
    return Status::error(StatusCode::invalid_argument, "%s: threads is %d but must not be negative",
                         operation, context.threads);
  }
  if (context.workspace == nullptr && context.workspace_bytes != 0) {
    return Status::error(StatusCode::invalid_argument, "%s: the workspace has %zu bytes but its data is null",
                         operation, context.workspace_bytes);
  }
  return {};
}

int thread_limit(const Context& context) {
  return std::min(context.threads > 0 ? context.threads : default_threads(), kMaxThreads);
}

void run_pieces(const Context& context, int workers, int64_t pieces, Piece piece, const void* closure) {
  if (workers <= 1 || pieces <= 1) {
    for (int64_t i = 0; i < pieces; ++i) piece(closure, 0, i);
    return;
  }
  Job job{piece, closure, pieces, current_float_modes()};
  const int64_t tasks = std::min<int64_t>(workers, pieces);
  if (context.parallel_for != nullptr) {
    context.parallel_for(context.pool, tasks, work, &job);
  } else {
    run_on_default_pool(static_cast<int>(tasks), work, &job);
  }
}

}  // namespace tilewright::detail
