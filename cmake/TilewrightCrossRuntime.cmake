# Gives a cross build the libraries for TILEWRIGHT_TARGET, where find_package has found the build machine's package.

# Has the command write them to `prefix`, with the C++ compiler of this project or of its toolchain file if either has
# one. Sets `status` to 0 if that worked.
function(tilewright_write_runtime prefix status)
  set(options "")
  if(CMAKE_CXX_COMPILER)
    set(words "${CMAKE_CXX_COMPILER}")
    separate_arguments(more UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
    list(APPEND words ${more})
    if(CMAKE_CXX_COMPILER_TARGET AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      list(APPEND words "--target=${CMAKE_CXX_COMPILER_TARGET}")
    endif()
    if(CMAKE_SYSROOT)
      list(APPEND words "--sysroot=${CMAKE_SYSROOT}")
    endif()
    # --cxx takes a line for the shell.
    list(TRANSFORM words REPLACE "'" "'\"'\"'")
    list(JOIN words "' '" line)
    list(APPEND options --cxx "'${line}'")
  endif()
  foreach(isa IN LISTS TILEWRIGHT_ISAS)
    list(APPEND options --isa ${isa})
  endforeach()
  foreach(schedule IN LISTS TILEWRIGHT_TUNED)
    get_filename_component(schedule "${schedule}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
    list(APPEND options --schedule "${schedule}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${schedule}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${TILEWRIGHT_COMMAND}")
  message(STATUS "Building tilewright's runtime for ${TILEWRIGHT_TARGET}, which takes a few minutes the first time. "
    "To use one that you have, set tilewright_DIR to its lib/cmake/tilewright.")
  execute_process(COMMAND "${TILEWRIGHT_COMMAND}" library --target ${TILEWRIGHT_TARGET} -o "${prefix}" ${options}
    OUTPUT_QUIET RESULT_VARIABLE result)
  set(${status} "${result}" PARENT_SCOPE)
endfunction()

if(TARGET tilewright::tilewright)
  return()
endif()
# A package that the user has made comes first, since it may be tuned. Under this name, only the target's own suits.
# The hints that the project gave to find_package cannot be seen from here.
find_package(tilewright_runtime ${tilewright_VERSION} CONFIG QUIET NAMES tilewright)
if(NOT tilewright_runtime_FOUND)
  set(tilewright_prefix "${CMAKE_BINARY_DIR}/tilewright-${TILEWRIGHT_TARGET}")
  tilewright_write_runtime("${tilewright_prefix}" tilewright_status)
  if(tilewright_status EQUAL 0)
    include("${tilewright_prefix}/${tilewright_package_folder}/tilewright-targets.cmake")
  endif()
endif()
