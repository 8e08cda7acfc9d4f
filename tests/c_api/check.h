/* Checks for the tests that are written in C. A failure prints its place and ends the program. */
#ifndef TILEWRIGHT_TESTS_CHECK_H
#define TILEWRIGHT_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilewright/c_api.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

/* Windows would change the bytes of line ends in stdin and stdout. */
static inline void use_binary_streams(void) {
#ifdef _WIN32
  _setmode(0, _O_BINARY);
  _setmode(1, _O_BINARY);
#endif
}

static inline void check_at(const char* file, int line, bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  exit(1);
}

static inline void check_status_at(const char* file, int line, tilewright_status status, tilewright_code code,
                                   const char* message) {
  check_at(file, line, status.code == code && strcmp(status.message, message) == 0,
           status.code == TILEWRIGHT_OK ? "the call was not refused" : status.message);
}

#define CHECK(condition) check_at(__FILE__, __LINE__, condition, #condition)
#define CHECK_STATUS(call, code, message) check_status_at(__FILE__, __LINE__, call, code, message)
#define CHECK_OK(call) CHECK_STATUS(call, TILEWRIGHT_OK, "")
#define CHECK_INVALID(call, message) CHECK_STATUS(call, TILEWRIGHT_INVALID_ARGUMENT, message)

/* Compares every element of `array`, whose elements are of `type`. */
#define CHECK_ARRAY(type, array, ...)                                                             \
  do {                                                                                            \
    const type expected[] = {__VA_ARGS__};                                                        \
    CHECK(sizeof(array) == sizeof expected);                                                      \
    for (size_t i = 0; i < sizeof expected / sizeof(type); ++i) CHECK((array)[i] == expected[i]); \
  } while (0)

#define INTS(...) ((const int64_t[]){__VA_ARGS__})
#define DENSE(data, type, ...)                                                                   \
  ((tilewright_view){data, TILEWRIGHT_##type, (int)(sizeof INTS(__VA_ARGS__) / sizeof(int64_t)), \
                     INTS(__VA_ARGS__), NULL})

#endif
