# Debian's clang-22, lld-22, wasi-libc and wasm32 builds of compiler-rt and libc++. Programs run under Node.
set(CMAKE_SYSTEM_NAME WASI)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
set(CMAKE_CXX_COMPILER_TARGET wasm32-wasi)
set(CMAKE_C_FLAGS_INIT "-msimd128 -Wno-deprecated")
set(CMAKE_CXX_FLAGS_INIT "-msimd128 -Wno-deprecated -fno-exceptions")
# The linker's default stack of 64 KiB is less than a call may need.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-z,stack-size=1048576")
set(CMAKE_CROSSCOMPILING_EMULATOR node --no-warnings ${CMAKE_CURRENT_LIST_DIR}/run-wasi.mjs)
set(zig_target wasm32-wasi)
include(${CMAKE_CURRENT_LIST_DIR}/or_zig.cmake)
