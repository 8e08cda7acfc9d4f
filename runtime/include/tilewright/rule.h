/* Tells an app where a rule of the library comes from. It works in C and in C++, and docs/library.md has an
 * example. */
#ifndef TILEWRIGHT_RULE_H
#define TILEWRIGHT_RULE_H

#include <stdbool.h>

/* Describes one rule that the library holds. It and its strings stay valid for ever. */
typedef struct tilewright_rule {
  /* The name of its schedule file, without the folder, such as "tuned.toml". */
  const char* file;
  /* Its conditions, in TOML, such as `{ types = "f32", m = [1, 8] }`. With none, this is `{}`. */
  const char* when;
  /* The line of that file on which it starts, counting from 1. */
  int line;
  /* Whether it comes from a tuned schedule, and so goes before the stock rules. */
  bool is_tuned;
} tilewright_rule;

#endif
