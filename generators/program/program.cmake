# The compiler. tilewright_program goes from a file to a plan without Halide, and tilewright_compiler adds kernels.
target_sources(tilewright_schedules PRIVATE rules/map_rules.cpp rules/reduce_rules.cpp)

# Each folder is one translation unit, since the headers are most of the work.
function(tilewright_add_program_parts target)
  add_library(${target} STATIC)
  foreach(part IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER ${part} group)
    file(GLOB sources CONFIGURE_DEPENDS program/${part}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Reading a program with 100 MB of weights is our own work, so these parts are optimised.
tilewright_add_program_parts(tilewright_program_text mlir/text onnx/file graph)
target_include_directories(tilewright_program_text SYSTEM PRIVATE ${TILEWRIGHT_PROTOZERO_INCLUDE_DIR})
target_link_libraries(tilewright_program_text PUBLIC tilewright tilewright_files tilewright_schedules)
target_compile_options(tilewright_program_text PRIVATE -O1)

tilewright_add_program_parts(tilewright_program mlir/import onnx/import onnx/operators rewrite schedule lower)
target_sources(tilewright_program PRIVATE program/program.cpp)
target_link_libraries(tilewright_program PUBLIC tilewright_program_text tilewright_stock_schedules)
tilewright_use_precompiled(tilewright_program tilewright_plain_headers)

tilewright_add_program_parts(tilewright_compiler codegen)
target_link_libraries(tilewright_compiler PUBLIC tilewright_program tilewright_matmul_kernels tilewright_move_kernels)
tilewright_use_precompiled(tilewright_compiler tilewright_halide_headers)

# A library's functions may not take the names that our C headers declare. Some of those are made by macros.
set(c_headers ${PROJECT_SOURCE_DIR}/runtime/include)
file(GLOB c_header_files ${c_headers}/tilewright/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${c_header_files})
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dD -P -I${c_headers} -xc ${c_headers}/tilewright/program.h
  OUTPUT_VARIABLE declarations COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "(tilewright|TILEWRIGHT)_[A-Za-z0-9_]+" c_names "${declarations}")
list(REMOVE_DUPLICATES c_names)
list(JOIN c_names "," c_names)
file(CONFIGURE OUTPUT c_names.h CONTENT "#define TILEWRIGHT_C_NAMES \",${c_names},\"\n")
target_include_directories(tilewright_compiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
