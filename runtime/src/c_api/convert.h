// Turns the C interface's structs into the library's, and refuses what C++ would not have compiled.
#pragma once

#include "contract/basics.h"
#include "tilewright/c_api.h"
#include "tilewright/context.h"
#include "tilewright/element.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/status.h"
#include "tilewright/tuned_rules.h"

namespace tilewright::c_api {

tilewright_status to_c(const Status& status);
tilewright_packed_layout to_c(const PackedLayout& layout);
inline const tilewright_rule* to_c(std::span<const tilewright_rule> rules, std::size_t* count) {
  if (count != nullptr) *count = rules.size();
  return rules.data();
}

Context context_of(const tilewright_context* context);

Status require(const char* operation, const char* name, const void* pointer);

Status check_type(const char* operation, const char* name, tilewright_type type);

/// Refuses a null view, an unknown type, a rank outside the range, and a null shape.
Status check_view(const char* operation, const char* name, const tilewright_view* view, int least_rank,
                  int most_rank);

/// For a view that has passed check_view.
inline ElementType type_of(const tilewright_view& view) { return static_cast<ElementType>(view.type); }

/// Writes view.rank extents and strides.
void read_dims(const tilewright_view& view, int64_t* shape, int64_t* strides);

// These two are for views of at most four dimensions that have passed check_view.
AnyView any_view_of(const tilewright_view& view);
detail::RhsParts parts_of(const tilewright_view* views, std::size_t count);

Status check_is(const char* operation, const char* name, ElementType type, ElementType wanted);

Status read_view(const char* operation, const char* name, const tilewright_view* view, int least_rank,
                 int most_rank, AnyView& result);
Status read_matrix(const char* operation, const char* name, const tilewright_view* view, ElementType type,
                   AnyView& result);
Status read_indices(const char* operation, const char* name, const tilewright_view* view,
                    View<const int32_t, 1>& result);

}  // namespace tilewright::c_api
