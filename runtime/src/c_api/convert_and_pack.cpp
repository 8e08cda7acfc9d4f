// The C entry point that needs the kernels of two element sizes, and those that convert.
#include "c_api/layouts.h"

namespace tilewright::c_api {
namespace {

Status check_float_view(const char* name, const tilewright_view* view) {
  TILEWRIGHT_TRY(check_view("pack", name, view, 0, kMaxRank));
  if (detail::is_convertible(type_of(*view))) return {};
  return Status::error(StatusCode::invalid_argument,
                       "pack: %s is %s but only f32, f16 and bf16 are converted", name,
                       name_of(type_of(*view)));
}

Status pack_floats(const tilewright_view* source, const tilewright_view* out, const tilewright_tiling* tiling,
                   const void* padding_value, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_float_view("source", source));
  TILEWRIGHT_TRY(check_float_view("out", out));
  const MoveTable& table =
      type_of(*out) == ElementType::f32 ? detail::move_table<4>() : detail::move_table<2>();
  return convert_and_pack(table, detail::conversions(type_of(*source), type_of(*out)), source, out, tiling,
                          padding_value, context);
}

}  // namespace
}  // namespace tilewright::c_api

tilewright_status tilewright_convert_and_pack(const tilewright_view* source, const tilewright_view* out,
                                              const tilewright_tiling* tiling, const void* padding_value,
                                              const tilewright_context* context) {
  return tilewright::c_api::to_c(tilewright::c_api::pack_floats(source, out, tiling, padding_value, context));
}
