/* The types that the C interface and compiled programs share. */
#ifndef TILEWRIGHT_C_TYPES_H
#define TILEWRIGHT_C_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef enum tilewright_code {
  TILEWRIGHT_OK = 0,
  TILEWRIGHT_INVALID_ARGUMENT = 1, /* shapes, types or attributes that do not agree, or null data */
  TILEWRIGHT_OVERLAP = 2,          /* an output shares memory with an input or with itself */
  TILEWRIGHT_OUT_OF_MEMORY = 3,    /* the library could not allocate */
  TILEWRIGHT_WORKSPACE_TOO_SMALL =
      4,                      /* the caller's workspace is smaller than the size that the query gives */
  TILEWRIGHT_UNSUPPORTED = 5, /* this build has no kernel for the request on this CPU */
  TILEWRIGHT_BAD_FILE = 6     /* a file cannot be read, or is not what it should be */
} tilewright_code;

/* TILEWRIGHT_OK, or a code and a message that names the cause. */
typedef struct tilewright_status {
  tilewright_code code;
  char message[380];
} tilewright_status;

/* Where a call gets its threads and its scratch memory. All zeros, or a null pointer in its place, means the
   library's own. With a workspace, and either a parallel_for or one thread, a call allocates nothing and
   starts no thread. */
typedef struct tilewright_context {
  /* The most tasks that a call splits into. */
  int threads;
  /* Calls task(closure, i) once for each i in [0, count), in any order, and returns when all have finished.
   */
  void (*parallel_for)(void* pool, int64_t count, void (*task)(void* closure, int64_t index), void* closure);
  void* pool;
  /* Scratch memory of any alignment, for one call at a time. */
  void* workspace;
  size_t workspace_bytes;
} tilewright_context;

#endif
