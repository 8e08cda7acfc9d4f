/* The names of the block-quantized formats, for C and C++. Every other list of them is expanded from it, the
 * build's too. docs/blocks.md says what each holds.
 *
 * Apps need not use this macro, which may gain columns: the names that it expands to are the interface. */
#ifndef TILEWRIGHT_BLOCK_FORMATS_H
#define TILEWRIGHT_BLOCK_FORMATS_H

/* clang-format off */

/* A format's number is its place here. Programs hold that number, so a new format goes at the end. `NAME`
 * follows TILEWRIGHT_ in C.
 *
 *         name    NAME */
#define TILEWRIGHT_BLOCK_FORMATS(FORMAT) \
  FORMAT(q4_0,   Q4_0)                   \
  FORMAT(q4_1,   Q4_1)                   \
  FORMAT(q5_0,   Q5_0)                   \
  FORMAT(q5_1,   Q5_1)                   \
  FORMAT(q8_0,   Q8_0)                   \
  FORMAT(q4_k,   Q4_K)                   \
  FORMAT(q5_k,   Q5_K)                   \
  FORMAT(q6_k,   Q6_K)                   \
  FORMAT(nbits4, NBITS4)                 \
  FORMAT(nbits8, NBITS8)

/* clang-format on */

#endif
