// The C layout functions for any element size. The build defines each size's entry points in an object of its
// own, so that a linker drops the others' kernels even without --gc-sections.
#pragma once

#include "c_api/convert.h"
#include "tilewright/layout.h"

namespace tilewright::c_api {

using detail::MoveTable;

Status pack(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
            const tilewright_tiling* tiling, const void* padding_value, const tilewright_context* context);
/// For views that have passed check_view.
Status convert_and_pack(const MoveTable& table, const MoveTable* conversions, const tilewright_view* source,
                        const tilewright_view* out, const tilewright_tiling* tiling,
                        const void* padding_value, const tilewright_context* context);
Status unpack(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
              const tilewright_tiling* tiling, const tilewright_context* context);
Status transpose(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
                 const int64_t* permutation, const tilewright_context* context);
Status pad(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
           const int64_t* low, const int64_t* high, const void* value, const tilewright_context* context);
Status fill(const MoveTable& table, const tilewright_view* out, const void* value,
            const tilewright_context* context);

}  // namespace tilewright::c_api
