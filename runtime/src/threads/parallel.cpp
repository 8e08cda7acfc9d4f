#include "threads/parallel.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "os/cpu_limit.h"
#include "threads/pool.h"

namespace tilewright::detail {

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
  workers = static_cast<int>(std::min<int64_t>(workers, pieces));
  ParallelJob::Shared shared = {workers};
  ParallelJob job{piece, closure, pieces, &shared, workers, os::FloatState::of_this_thread()};
  const Task task = [](void* self, int64_t worker) {
    static_cast<ParallelJob*>(self)->work(static_cast<int>(worker));
  };
  context.parallel_for == nullptr ? run_on_default_pool(job)
                                  : context.parallel_for(context.pool, workers, task, &job);
  if (shared.raised != 0) os::FloatState::raise(shared.raised);
}

}  // namespace tilewright::detail

tilewright::Status tilewright::parallel_for(std::int64_t count, Task task, void* closure,
                                            const Context& context) noexcept {
  TILEWRIGHT_TRY(detail::check_context("parallel_for", context));
  if (count < 0 || task == nullptr) {
    return Status::error(StatusCode::invalid_argument,
                         "parallel_for: the count is negative or the task is null");
  }
  detail::run_pieces(context, detail::thread_limit(context), count,
                     [=](int, std::int64_t index) { task(closure, index); });
  return {};
}

int tilewright::default_threads() noexcept {
  static constinit std::atomic<int> cached{0};
  int threads = cached.load(std::memory_order_relaxed);
  if (threads == 0) {
    const char* text = std::getenv("TILEWRIGHT_NUM_THREADS");
    const long asked = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    threads =
        static_cast<int>(std::min<long>(asked > 0 ? asked : detail::os::allowed_cpus(), detail::kMaxThreads));
    cached.store(threads, std::memory_order_relaxed);
  }
  return threads;
}
