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

void read_dims(const tilewright_view& view, int64_t* shape, int64_t* strides) {
  std::uint64_t dense = 1;  // wraps only for a shape that the call refuses
  for (int d = view.rank; d-- > 0;) {
    shape[d] = view.shape[d];
    strides[d] = view.strides != nullptr ? view.strides[d] : static_cast<int64_t>(dense);
    dense *= static_cast<std::uint64_t>(view.shape[d]);
  }
}

AnyView any_view_of(const tilewright_view& view) {
  View<const float, 4> dims = {nullptr, {1, 1, 1, 1}};
  read_dims(view, dims.shape.data() + 4 - view.rank, dims.strides.data() + 4 - view.rank);
  AnyView result = dims;
  result.data = view.data;
  result.type = type_of(view);
  result.rank = view.rank;
  return result;
}

Status read_view(const char* operation, const char* name, const tilewright_view* view, int least_rank,
                 int most_rank, AnyView& result) {
  TILEWRIGHT_TRY(check_view(operation, name, view, least_rank, most_rank));
  result = any_view_of(*view);
  return {};
}

Status check_is(const char* operation, const char* name, ElementType type, ElementType wanted) {
  if (type == wanted) return {};
  return Status::error(StatusCode::invalid_argument, "%s: %s is %s but must be %s here", operation, name,
                       name_of(type), name_of(wanted));
}

Status read_matrix(const char* operation, const char* name, const tilewright_view* view, ElementType type,
                   AnyView& result) {
  TILEWRIGHT_TRY(read_view(operation, name, view, 2, 2, result));
  return check_is(operation, name, result.type, type);
}

Status read_indices(const char* operation, const char* name, const tilewright_view* view,
                    View<const int32_t, 1>& result) {
  AnyView any;
  TILEWRIGHT_TRY(read_view(operation, name, view, 1, 1, any));
  result = {static_cast<const int32_t*>(any.data), {any.shape[2]}, {any.strides[2]}};
  return check_is(operation, name, any.type, ElementType::i32);
}

detail::RhsParts parts_of(const tilewright_view* views, std::size_t count) {
  return {views, count, [](const void* list, std::size_t index) {
            return any_view_of(static_cast<const tilewright_view*>(list)[index]);
          }};
}

}  // namespace tilewright::c_api

int tilewright_default_threads() { return tilewright::default_threads(); }

const char* tilewright_instruction_set() { return tilewright::instruction_set(); }

tilewright_status tilewright_parallel_for(int64_t count, tilewright::Task task, void* closure,
                                          const tilewright_context* context) {
  return tilewright::c_api::to_c(
      tilewright::parallel_for(count, task, closure, tilewright::c_api::context_of(context)));
}
