# Sets TILEWRIGHT_TARGET to the machine that the C and C++ compilers build for, as `tilewright --target` spells
# it, and TILEWRIGHT_TARGET_ISAS to its instruction sets from the baseline up.
string(TOLOWER "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}" TILEWRIGHT_TARGET)
if(TILEWRIGHT_TARGET MATCHES "^linux (x86_64|amd64)$")
  set(TILEWRIGHT_TARGET x86-64-linux)
  set(TILEWRIGHT_TARGET_ISAS sse2 avx2 avx512 avx512_vnni avx512_bf16)
elseif(TILEWRIGHT_TARGET MATCHES "^linux (aarch64|arm64)$")
  set(TILEWRIGHT_TARGET arm-64-linux)
  set(TILEWRIGHT_TARGET_ISAS neon neon_dotprod)
elseif(TILEWRIGHT_TARGET STREQUAL "linux riscv64")
  set(TILEWRIGHT_TARGET riscv-64-linux)
  set(TILEWRIGHT_TARGET_ISAS generic rvv)
elseif(TILEWRIGHT_TARGET STREQUAL "wasi wasm32")
  set(TILEWRIGHT_TARGET wasm-32-wasi)
  set(TILEWRIGHT_TARGET_ISAS simd128)
else()
  message(FATAL_ERROR "tilewright has no target for ${CMAKE_SYSTEM_NAME} on '${CMAKE_SYSTEM_PROCESSOR}'. "
    "The targets are x86-64-linux, arm-64-linux, riscv-64-linux and wasm-32-wasi.")
endif()
