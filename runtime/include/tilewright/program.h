/* Runs a program that `tilewright compile` has made. The header that the command writes wraps these
 * functions with the program's own name and arguments, so you need them only for tensors that are not
 * dense. docs/programs.md describes the wrappers.
 *
 * `weights` has a view for each argument that is a weight, `arguments` has one for each other argument,
 * and `results` has one for each result. All are in the program's own order, and a scalar is a view of
 * rank 0. `prepared` is the memory that tilewright_program_prepare has filled, or what
 * tilewright_program_check_weights gives. It is null if the program needs neither. */
#ifndef TILEWRIGHT_PROGRAM_H
#define TILEWRIGHT_PROGRAM_H

#include "tilewright/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Identifies a compiled program. For a library `net` with a function `@forward`, pass
 * `net_forward_program`. Do not call it yourself. */
typedef int (*tilewright_program)(void* link);

/* Gives the size of the memory that the prepared weights take, and of the workspace that preparing them
 * needs. Either `bytes` or `workspace_bytes` may be null. */
tilewright_status tilewright_program_prepared_bytes(tilewright_program program,
                                                    const tilewright_view* weights, size_t* bytes,
                                                    size_t* workspace_bytes);

/* Checks the weights, and packs them into `prepared`. That memory may have any alignment, but must not
 * move afterwards. The original weights are not needed again, and any number of threads may share the
 * prepared ones. */
tilewright_status tilewright_program_prepare(tilewright_program program, const tilewright_view* weights,
                                             void* prepared, size_t bytes, const tilewright_context* context);

/* For a program that was compiled with --weights-file. Checks that `tensor`, from that file, has `bytes`
 * bytes and was written together with this library. If so, it sets `*prepared` to the tensor's data. */
tilewright_status tilewright_program_check_weights(tilewright_program program, const tilewright_view* tensor,
                                                   uint64_t bytes, const void** prepared);

/* Writes the shape of result i to `shapes[i]`, unless that is null. It reads none of the arguments' data,
 * except scalars and elements that the program uses as sizes. */
tilewright_status tilewright_program_result_shapes(tilewright_program program, const void* prepared,
                                                   const tilewright_view* arguments, int64_t* const* shapes);

/* Gives the size of the workspace that a run with the same arguments needs. It reads no more data than
 * tilewright_program_result_shapes does. `results` may be null if they will be dense. */
tilewright_status tilewright_program_workspace_bytes(tilewright_program program, const void* prepared,
                                                     const tilewright_view* arguments,
                                                     const tilewright_view* results,
                                                     const tilewright_context* context, size_t* bytes);

/* Runs the program. It makes every check before it first writes to a result. */
tilewright_status tilewright_program_run(tilewright_program program, const void* prepared,
                                         const tilewright_view* arguments, const tilewright_view* results,
                                         const tilewright_context* context);

/* Runs a program whose arguments and results all have static shapes, and are dense. In place of views,
 * `data` has the address of each argument, and then of each result. */
tilewright_status tilewright_program_run_dense(tilewright_program program, const void* prepared,
                                               const void* const* data, const tilewright_context* context);

/* A program that has been checked once, so that it can run many times without checks.
 * tilewright_program_select fills it in. Only the runtime and a compiled program's header need to read it. */
typedef struct tilewright_selected {
  /* The kernel that does all the work, or null if there is no single one. Its real type returns an int,
   * and takes a `const void*` for `memory` and one for each entry of `data`. */
  void (*kernel)(void);
  /* Addresses that the kernel needs, such as that of the prepared weights. */
  uint64_t memory[4];
  /* The program that was checked. */
  tilewright_program program;
  /* Its prepared weights. */
  const void* prepared;
  /* A copy of the context that it will run with. */
  tilewright_context context;
} tilewright_selected;

/* Checks the program's version, the instruction set, the weights and the context, and fills in `selected`.
 * The program's shapes must all be static. */
tilewright_status tilewright_program_select(tilewright_program program, const void* prepared,
                                            const tilewright_context* context, tilewright_selected* selected);

/* Runs a selected program, with `data` as for tilewright_program_run_dense. It does not check the
 * addresses: they must be valid, be aligned to their elements, and not overlap. */
tilewright_code tilewright_program_run_selected(const tilewright_selected* selected, const void* const* data);

#ifdef __cplusplus
}
#endif

#endif
