#include "c_api/convert.h"

#include <cstring>

#include "contract/types.h"
#include "tilewright/dynamic_view.h"

namespace tilewright::c_api {

static_assert(TILEWRIGHT_MAX_RANK == kMaxRank);
static_assert(sizeof tilewright_status::message == Status::kMessageBytes);
static_assert(TILEWRIGHT_BAD_FILE == static_cast<int>(StatusCode::bad_file));

tilewright_status to_c(const Status& status) {
  tilewright_status result;
  result.code = static_cast<tilewright_code>(status.code());
  result.message[0] = '\0';
  if (!status.ok()) std::memcpy(result.message, status.message(), std::strlen(status.message()) + 1);
  return result;
}

tilewright_packed_layout to_c(const PackedLayout& layout) {
  tilewright_packed_layout result = {
      static_cast<int>(layout.type), layout.k, layout.n, layout.tile_k, layout.tile_n, {}};
  std::memcpy(result.order, layout.order, sizeof result.order);
  return result;
}

Context context_of(const tilewright_context* context) {
  if (context == nullptr) return {};
  return {context->threads, context->parallel_for, context->pool, context->workspace,
          context->workspace_bytes};
}

Status require(const char* operation, const char* name, const void* pointer) {
  if (pointer != nullptr) return {};
  return Status::error(StatusCode::invalid_argument, "%s: %s is null", operation, name);
}

Status check_type(const char* operation, const char* name, tilewright_type type) {
  if (detail::is_element_type(type)) return {};
  return Status::error(StatusCode::invalid_argument, "%s: %s has the unknown type %d", operation, name, type);
}

Status check_view(const char* operation, const char* name, const tilewright_view* view, int least_rank,
                  int most_rank) {
  TILEWRIGHT_TRY(require(operation, name, view));
  TILEWRIGHT_TRY(check_type(operation, name, view->type));
  if (view->rank < least_rank || view->rank > most_rank) {
    return Status::error(StatusCode::invalid_argument, "%s: %s has rank %d but must have at %s %d", operation,
                         name, view->rank, view->rank < least_rank ? "least" : "most",
                         view->rank < least_rank ? least_rank : most_rank);
  }
  if (view->rank == 0 || view->shape != nullptr) return {};
  return Status::error(StatusCode::invalid_argument, "%s: the shape of %s is null", operation, name);
}

}  // namespace tilewright::c_api

int tilewright_default_threads() { return tilewright::default_threads(); }

const char* tilewright_instruction_set() { return tilewright::instruction_set(); }

tilewright_status tilewright_parallel_for(int64_t count, tilewright::Task task, void* closure,
                                          const tilewright_context* context) {
  return tilewright::c_api::to_c(
      tilewright::parallel_for(count, task, closure, tilewright::c_api::context_of(context)));
}
