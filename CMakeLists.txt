cmake_minimum_required(VERSION 3.28)
file(STRINGS runtime/include/tilewright/version.h version REGEX "define TILEWRIGHT_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(tilewright VERSION ${version} LANGUAGES C CXX
  DESCRIPTION "Pack, unpack, pad and matmul kernels, generated from schedules")

set(TILEWRIGHT_TARGET x86-64-linux)
set(TILEWRIGHT_ISAS "sse2;avx2;avx512;avx512_vnni;avx512_bf16" CACHE STRING "The instruction sets to build")
set(TILEWRIGHT_TYPES "f32;f64;f16;bf16;i8" CACHE STRING "The rhs element types to build matmul for")
set(TILEWRIGHT_SCHEDULE_DIR "" CACHE PATH "A folder whose schedule files replace the stock ones of the same name")
set(TILEWRIGHT_SANITIZE "" CACHE STRING "Sanitizers for the runtime and its tests, as -fsanitize= takes them")
option(TILEWRIGHT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TILEWRIGHT_WERROR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(TilewrightUnits)

# The runtime's private headers, which the generators and the tests share.
add_library(tilewright_internal INTERFACE)
target_include_directories(tilewright_internal INTERFACE runtime/include runtime/src)

# What `make` builds: everything that is installed.
add_custom_target(tilewright_products)
add_dependencies(tilewright_products tilewright)

add_subdirectory(generators)
add_subdirectory(runtime)
if(TILEWRIGHT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
