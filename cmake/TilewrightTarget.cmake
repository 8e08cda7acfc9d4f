# Sets `target` to the machine that the C and C++ compilers build for, as `tilewright --target` spells it, and
# `architecture` to its architecture, as the table of instruction sets spells it. Both are empty if there is no such
# target. The installed package uses this too.
function(tilewright_find_target target architecture)
  string(TOLOWER "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}" system)
  # Each row has a target, its architecture, and a pattern for CMake's names of the system and the processor.
  set(rows
    "x86-64-linux x86_64 linux (x86_64|amd64)"
    "arm-64-linux arm_64 linux (aarch64|arm64)"
    "riscv-64-linux riscv_64 linux riscv64"
    "wasm-32-wasi wasm_32 wasi wasm32"
    "x86-64-windows x86_64 windows (x86_64|amd64)"
    "arm-64-osx arm_64 darwin (aarch64|arm64)")
  set(${target} "" PARENT_SCOPE)
  set(${architecture} "" PARENT_SCOPE)
  foreach(row IN LISTS rows)
    string(REGEX MATCH "^([^ ]+) ([^ ]+) (.+)$" row "${row}")
    set(name ${CMAKE_MATCH_1})
    set(its_architecture ${CMAKE_MATCH_2})
    set(pattern "^${CMAKE_MATCH_3}$")
    # A flag such as -m32 does not change CMake's name for the processor.
    if(system MATCHES "${pattern}" AND (NOT CMAKE_SIZEOF_VOID_P EQUAL 4 OR name MATCHES "-32-"))
      set(${target} ${name} PARENT_SCOPE)
      set(${architecture} ${its_architecture} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()
