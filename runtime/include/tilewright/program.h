/* Runs a program that `tilewright compile` has made. The header that it writes wraps each of these with the
 * program's own name and arguments, so apps rarely call them. docs/programs.md describes them.
 *
 * `arguments` has one view for each argument that is not a weight, `weights` one for each that is, and
 * `results` one for each result, all in the order of the function. A scalar is a view of rank 0. `prepared`
 * is what tilewright_program_prepare has filled, or null for a program without weights.
 */
#ifndef TILEWRIGHT_PROGRAM_H
#define TILEWRIGHT_PROGRAM_H

#include "tilewright/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The symbol NAME_program of a compiled library. */
typedef int (*tilewright_program)(void* link);

/* The memory that prepared weights take, and the workspace that preparing them needs. Either may be null. */
tilewright_status tilewright_program_prepared_bytes(tilewright_program program,
                                                    const tilewright_view* weights, size_t* bytes,
                                                    size_t* workspace_bytes);

/* Checks and packs the weights into `prepared`, which may have any alignment but must then stay where it is.
   The weights are not needed again, and any number of threads may share the result. */
tilewright_status tilewright_program_prepare(tilewright_program program, const tilewright_view* weights,
                                             void* prepared, size_t bytes, const tilewright_context* context);

/* Writes the extents of result i to shapes[i], unless that is null. Of the arguments' data, the two queries
   read only scalars, and elements that are used as sizes. */
tilewright_status tilewright_program_result_shapes(tilewright_program program, const void* prepared,
                                                   const tilewright_view* arguments, int64_t* const* shapes);

/* Null `results` stand for dense ones. */
tilewright_status tilewright_program_workspace_bytes(tilewright_program program, const void* prepared,
                                                     const tilewright_view* arguments,
                                                     const tilewright_view* results,
                                                     const tilewright_context* context, size_t* bytes);

tilewright_status tilewright_program_run(tilewright_program program, const void* prepared,
                                         const tilewright_view* arguments, const tilewright_view* results,
                                         const tilewright_context* context);

/* The rest are for a program whose arguments and results all have static shapes. `data` has the address of
   each argument and then of each result, and all are dense. */
tilewright_status tilewright_program_run_dense(tilewright_program program, const void* prepared,
                                               const void* const* data, const tilewright_context* context);

/* A program whose version, instruction set, weights and context have been checked. */
typedef struct tilewright_selected {
  /* Not null if one kernel does all the work. It returns an int, and its parameters are all `const void*`:
     `memory`, and then each entry of `data`. */
  void (*kernel)(void);
  uint64_t memory[4];
  tilewright_program program;
  const void* prepared;
  tilewright_context context;
} tilewright_selected;

tilewright_status tilewright_program_select(tilewright_program program, const void* prepared,
                                            const tilewright_context* context, tilewright_selected* selected);

/* Trusts that the addresses are valid, aligned to their elements, and apart. */
tilewright_code tilewright_program_run_selected(const tilewright_selected* selected, const void* const* data);

#ifdef __cplusplus
}
#endif

#endif
