/* The types that the C interface and compiled programs share. */
#ifndef TILEWRIGHT_C_TYPES_H
#define TILEWRIGHT_C_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* The kind of problem that made a call refuse. */
typedef enum tilewright_code {
  /* The call succeeded. */
  TILEWRIGHT_OK = 0,
  /* Shapes, types or attributes do not agree, or a pointer is null. */
  TILEWRIGHT_INVALID_ARGUMENT = 1,
  /* An output shares memory with an input, or with itself. */
  TILEWRIGHT_OVERLAP = 2,
  /* The library could not allocate memory. */
  TILEWRIGHT_OUT_OF_MEMORY = 3,
  /* The workspace that you supplied is smaller than the call needs. */
  TILEWRIGHT_WORKSPACE_TOO_SMALL = 4,
  /* This build has no kernel that can do the work on this CPU. */
  TILEWRIGHT_UNSUPPORTED = 5,
  /* A file cannot be read, or its contents are not valid. */
  TILEWRIGHT_BAD_FILE = 6
} tilewright_code;

/* What a call returns: success, or the reason that it refused to run. */
typedef struct tilewright_status {
  /* TILEWRIGHT_OK, or the kind of problem. */
  tilewright_code code;
  /* The cause, as a null-terminated string. It is empty on success. */
  char message[380];
} tilewright_status;

/* The threads and the scratch memory, or workspace, that a call may use. A context of all zeros, or a null
 * pointer in its place, means the library's own. If you supply a workspace, and also either supply a
 * parallel_for or ask for one thread, the call allocates nothing and starts no thread. */
typedef struct tilewright_context {
  /* The most threads that the call may use, and so the most tasks that it splits into. 0 means
   * tilewright_default_threads(). */
  int threads;
  /* Lends your own threads to the library. It must call `task(closure, i)` once for each i in [0, count),
   * in any order, and return when all have finished. */
  void (*parallel_for)(void* pool, int64_t count, void (*task)(void* closure, int64_t index), void* closure);
  /* Passed to parallel_for as its first argument. */
  void* pool;
  /* Scratch memory, which may have any alignment. Only one call may use it at a time. */
  void* workspace;
  /* The size of the workspace. The functions with `workspace_bytes` in their names say how much a call
   * needs. */
  size_t workspace_bytes;
} tilewright_context;

#endif
