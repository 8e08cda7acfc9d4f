// Runs one call's work on the caller's pool or on the library's.
#pragma once

#include "contract/basics.h"
#include "tilewright/context.h"
#include "tilewright/status.h"

namespace tilewright::detail {

/// Refuses a negative thread count, and a workspace that has a size but no address.
Status check_context(const char* operation, const Context& context);

/// The most threads that a call may use.
int thread_limit(const Context& context);

/// One piece of a job. `worker` is below the job's worker count, and no two pieces that run at the same time
/// share it, so it can index scratch memory.
using Piece = void (*)(const void* closure, int worker, int64_t piece);

/// Runs every piece once; none may wait for another. Worker w starts with piece w, and then takes the next
/// one that is left, so fast cores take more. It is cheapest with as many pieces as workers. Each computes
/// under the calling thread's rounding and flush-to-zero modes, and that thread gets the flags that they
/// raise.
void run_pieces(const Context& context, int workers, int64_t pieces, Piece piece, const void* closure);

/// The same for a callable of (int worker, int64_t piece).
template <class Body>
void run_pieces(const Context& context, int workers, int64_t pieces, const Body& body) {
  const Piece call = [](const void* closure, int worker, int64_t piece) {
    (*static_cast<const Body*>(closure))(worker, piece);
  };
  run_pieces(context, workers, pieces, call, &body);
}

}  // namespace tilewright::detail
