// The C function of attention for any type of cache. The build defines each type's entry points in an object
// of its own, so that a linker drops the others' kernels.
#pragma once

#include "c_api/matmul.h"
#include "tilewright/c_decoder.h"
#include "tilewright/decoder.h"

namespace tilewright::c_api {

struct AttentionOperands {
  const tilewright_view* queries;
  const tilewright_view* keys;
  const tilewright_view* values;
  const tilewright_view* out;
};

Status attention(RhsType cache, const AttentionOperands& operands, const AttentionOptions& options,
                 Query query = {});

}  // namespace tilewright::c_api
