# Code with these options needs nothing from the C++ library's binary, so a C compiler can link it.
set(runtime_options -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
# One unique symbol would keep a plugin that holds the runtime, and its threads, from ever being unloaded. The hot
# loops are in the kernels, so padding before each branch's target would only add to an app's size.
set(runtime_gcc_options -fno-gnu-unique -fno-align-jumps)
# Parsing these takes two thirds of the time that a source takes to compile.
set(runtime_headers algorithm array atomic bit cmath iterator limits memory optional span string_view utility)

# tilewright_compile_as_runtime(TARGET [OPTIMISATION]), which is -O2 by default.
function(tilewright_compile_as_runtime target)
  set(optimisation -O2)
  if(ARGN)
    set(optimisation ${ARGN})
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
  target_compile_options(${target} PRIVATE
    $<$<CONFIG:Release>:${optimisation}> ${runtime_options} "$<$<CXX_COMPILER_ID:GNU>:${runtime_gcc_options}>")
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden TILEWRIGHT_OPTIMISATION ${optimisation})
endfunction()

# Optimises sources for size. The precompiled headers do not serve those.
function(tilewright_compile_for_size)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Adds sources that define C functions or handles to a static library. The shared C library exports those.
function(tilewright_add_c_entry_points target)
  target_sources(${target} PRIVATE ${ARGN})
  set_property(GLOBAL APPEND PROPERTY TILEWRIGHT_C_ENTRY_POINTS ${ARGN})
endfunction()

# tilewright_add_shared_library(TARGET OBJECTS target ARCHIVES target... [SCRIPT linker_script])
# Links the objects with what they need of the archives, none of whose symbols is exported. `tilewright library`
# links it again from the same parts.
function(tilewright_add_shared_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OBJECTS;SCRIPT" ARCHIVES)
  add_library(${target} SHARED $<TARGET_OBJECTS:${arg_OBJECTS}>)
  target_link_libraries(${target} PRIVATE ${arg_SCRIPT} ${arg_ARCHIVES})
  target_link_options(${target} PRIVATE -Wl,--gc-sections,--exclude-libs,ALL,--as-needed)
  set(inputs $<TARGET_OBJECTS:${arg_OBJECTS}> ${arg_SCRIPT})
  set_target_properties(${target} PROPERTIES SOVERSION 0 TILEWRIGHT_INPUTS "${inputs}" TILEWRIGHT_OBJECTS ${arg_OBJECTS}
    TILEWRIGHT_ARCHIVES "${arg_ARCHIVES}")
  set_property(GLOBAL APPEND PROPERTY TILEWRIGHT_SHARED_LIBRARIES ${target})
endfunction()

# The stock library. The other files of src/os go into the libraries that call them.
add_library(tilewright STATIC
  src/contract/blocking.cpp
  src/contract/caches.cpp
  src/contract/cpu_family.cpp
  src/contract/isa.cpp
  src/contract/operand.cpp
  src/contract/select.cpp
  src/contract/shape_rules.cpp
  src/os/affinity.cpp
  src/os/caches.cpp
  src/os/cpu.cpp
  src/os/cpu_limit.cpp
  src/os/memory.cpp
  src/os/stack_probe_windows.cpp
  src/os/threads.cpp
  src/os/threads_linux.cpp
  src/os/threads_posix.cpp
  src/os/threads_windows.cpp
  src/support/region.cpp
  src/support/scratch.cpp
  src/support/status.cpp
  src/support/tuned_rules.cpp
  src/threads/parallel.cpp
  src/threads/pool.cpp)
tilewright_compile_as_runtime(tilewright)
list(TRANSFORM runtime_headers REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
target_precompile_headers(tilewright PRIVATE ${headers})
# These run once in a process, once for each thread, beside a system call, or when a call fails.
tilewright_compile_for_size(src/contract/cpu_family.cpp src/contract/isa.cpp src/os/affinity.cpp src/os/caches.cpp
  src/os/cpu.cpp src/os/cpu_limit.cpp src/os/threads.cpp src/os/threads_linux.cpp src/support/status.cpp)
# These have large variables that start as zeros. In sections of their own, MinGW would store the zeros in every app.
set_property(SOURCE src/threads/pool.cpp src/matmul/recent_products.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-data-sections)
target_include_directories(tilewright PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tilewright PUBLIC cxx_std_20)
if(NOT WIN32)
  target_link_libraries(tilewright PUBLIC pthread m)
  set(system_libraries "-lpthread -lm")
endif()
tilewright_install_library(tilewright tilewright DESCRIPTION ${PROJECT_DESCRIPTION} LIBS "${system_libraries}")
if(TILEWRIGHT_SANITIZE)
  target_compile_options(tilewright PUBLIC -fsanitize=${TILEWRIGHT_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_link_options(tilewright PUBLIC -fsanitize=${TILEWRIGHT_SANITIZE})
  # A sanitizer's report needs only lines, and describing variables takes a fifth of the time.
  target_compile_options(tilewright PRIVATE -g1)
endif()

# Each part adds its own sources and units. They are included, not entered, because a generated file belongs
# to the directory that defines its target.
include(src/layout/layout.cmake)
include(src/matmul/matmul.cmake)
include(src/blocks/blocks.cmake)
include(src/block_packing/block_packing.cmake)
include(src/decoder/decoder.cmake)
include(src/c_api/c_api.cmake)
include(src/plan/plan.cmake)

# For a build that copies this one's kernels. To Ninja, the name `tilewright` means the command.
add_custom_target(tilewright_units)
add_dependencies(tilewright_units tilewright)

# The optional libraries.
include(blas/blas.cmake)
include(weights/weights.cmake)
include(shared/shared.cmake)
if(TILEWRIGHT_BUILD_TESTS)
  include(module/module.cmake)
endif()

# The tuner's probe holds the generated objects too, so its target must be made in this directory.
if(TARGET tilewright_cli)
  include(${PROJECT_SOURCE_DIR}/generators/tuning/probe/probe.cmake)
endif()
if(TARGET tilewright_cli AND NOT CMAKE_SKIP_INSTALL_RULES)
  include(${PROJECT_SOURCE_DIR}/generators/library/stock_tree.cmake)
endif()
