# Sets TILEWRIGHT_TARGET to the machine that the C and C++ compilers build for, as `tilewright --target` spells
# it, and TILEWRIGHT_ARCHITECTURE to its architecture, as the table of instruction sets spells it.
string(TOLOWER "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}" tilewright_system)

# `system` is a pattern for CMake's names of the OS and the processor.
macro(tilewright_consider_target name system architecture)
  if(tilewright_system MATCHES "^${system}$")
    set(TILEWRIGHT_TARGET ${name})
    set(TILEWRIGHT_TARGET_SYSTEM "^${system}$")
    set(TILEWRIGHT_ARCHITECTURE ${architecture})
  endif()
endmacro()

tilewright_consider_target(x86-64-linux "linux (x86_64|amd64)" x86_64)
tilewright_consider_target(arm-64-linux "linux (aarch64|arm64)" arm_64)
tilewright_consider_target(riscv-64-linux "linux riscv64" riscv_64)
tilewright_consider_target(wasm-32-wasi "wasi wasm32" wasm_32)
if(NOT TILEWRIGHT_TARGET_SYSTEM)
  message(FATAL_ERROR "tilewright has no target for ${CMAKE_SYSTEM_NAME} on '${CMAKE_SYSTEM_PROCESSOR}'. "
    "The targets are x86-64-linux, arm-64-linux, riscv-64-linux and wasm-32-wasi.")
endif()
