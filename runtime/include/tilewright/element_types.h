/* The table of element types, for C and C++. Every other list of them is expanded from it, the build's too.
 *
 * Apps need not use these macros, which may gain columns: the names that they expand to are the interface.
 */
#ifndef TILEWRIGHT_ELEMENT_TYPES_H
#define TILEWRIGHT_ELEMENT_TYPES_H

/* clang-format off */

/* A type's number is its place here. Programs and files hold that number, so a new type goes at the end.
 * `NAME` follows TILEWRIGHT_ in C, and is the dtype in a safetensors file. `fraction` counts the bits of a
 * float's significand that are stored.
 *
 *      name  NAME  C++ type      bits  encoding      fraction */
#define TILEWRIGHT_ELEMENT_TYPES(ROW)                    \
  ROW(f32,  F32,  float,        32,   ieee_float,   23)  \
  ROW(f64,  F64,  double,       64,   ieee_float,   52)  \
  ROW(f16,  F16,  Float16,      16,   ieee_float,   10)  \
  ROW(bf16, BF16, BFloat16,     16,   brain_float,  7)   \
  ROW(i8,   I8,   std::int8_t,  8,    signed_int,   0)   \
  ROW(u8,   U8,   std::uint8_t, 8,    unsigned_int, 0)   \
  ROW(i16,  I16,  std::int16_t, 16,   signed_int,   0)   \
  ROW(i32,  I32,  std::int32_t, 32,   signed_int,   0)   \
  ROW(i64,  I64,  std::int64_t, 64,   signed_int,   0)

/* The types that the rhs of a matmul may have. Each has its own kernels and C functions, which take
 * tilewright_OPTIONS_options. The first type of lhs is the one whose rules decide how the rhs is packed.
 *
 *      rhs   options    sum  lhs... */
#define TILEWRIGHT_RHS_TYPES(ROW)           \
  ROW(f32,  matmul,    f32, f32)            \
  ROW(f64,  matmul,    f64, f64)            \
  ROW(f16,  matmul,    f32, f16, f32)       \
  ROW(bf16, matmul,    f32, bf16, f32)      \
  ROW(i8,   quantized, i32, u8, i8, f32)

/* clang-format on */

#endif
