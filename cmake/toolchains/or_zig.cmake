# For a toolchain file that has named the target's usual compilers: zig takes their place if they are not on the PATH.
unset(usual_compiler)
find_program(usual_compiler ${CMAKE_CXX_COMPILER} PATHS ENV PATH NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
if(NOT usual_compiler)
  include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
endif()
