// The executor as the tool calls it: the functions of tilewright/program.h, with C++ types.
#pragma once

#include <cstddef>

#include "contract/basics.h"
#include "tilewright/context.h"
#include "tilewright/program.h"

namespace tilewright::detail {

using Program = tilewright_program;

Status prepared_bytes(Program program, const tilewright_view* weights, std::size_t* bytes,
                      std::size_t* workspace_bytes);
Status prepare(Program program, const tilewright_view* weights, void* prepared, std::size_t bytes,
               const Context& context);
Status result_shapes(Program program, const void* prepared, const tilewright_view* arguments,
                     int64_t* const* shapes);
Status workspace_bytes(Program program, const void* prepared, const tilewright_view* arguments,
                       const tilewright_view* results, const Context& context, std::size_t* bytes);
Status run(Program program, const void* prepared, const tilewright_view* arguments,
           const tilewright_view* results, const Context& context);
Status run_dense(Program program, const void* prepared, const void* const* data, const Context& context);

/// The most scratch memory that one step of a plan's run phase needs. No size that it depends on may be
/// dynamic.
int64_t static_scratch_bytes(const void* plan, int threads);

}  // namespace tilewright::detail
