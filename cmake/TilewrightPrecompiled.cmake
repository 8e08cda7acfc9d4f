# Precompiled headers. Parsing Halide.h or GoogleTest takes most of the time that a small source takes to compile.

# Makes the library `name`, which holds nothing but `headers`, precompiled with OPTIONS and the flags of LIBRARIES.
function(tilewright_add_precompiled name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS;LIBRARIES")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  tilewright_set_shared_options(${name} ${arg_OPTIONS})
endfunction()

# Gives `target` the headers of `name`, and its options: a precompiled header only serves sources with the same.
# Its sources are compiled several at a time as one, so that they also share the templates that they instantiate.
function(tilewright_use_precompiled target name)
  get_target_property(options ${name} TILEWRIGHT_SHARED_OPTIONS)
  tilewright_set_shared_options(${target} ${options})
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
endfunction()

function(tilewright_set_shared_options target)
  # CMake would give programs -fPIE and libraries -fPIC.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF TILEWRIGHT_SHARED_OPTIONS "${ARGN}")
  target_compile_options(${target} PRIVATE -fPIC ${ARGN})
endfunction()
