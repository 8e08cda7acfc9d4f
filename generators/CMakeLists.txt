# Everything here runs on the build machine. It may use the runtime's headers, never the reverse.
include(TilewrightHalide)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_path(TILEWRIGHT_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

# Schedule files and targets; no Halide.
add_library(tilewright_schedules STATIC
  scheduling/schedule_file.cpp
  scheduling/section.cpp
  scheduling/targets.cpp)
target_include_directories(tilewright_schedules PUBLIC .)
target_include_directories(tilewright_schedules SYSTEM PRIVATE ${TILEWRIGHT_TOML_INCLUDE_DIR})
target_link_libraries(tilewright_schedules PUBLIC tilewright_internal fmt::fmt)

# The schedule folder as strings, for programs that are installed.
set(entries "")
foreach(name IN LISTS TILEWRIGHT_SCHEDULE_NAMES)
  tilewright_schedule_path(path ${name})
  file(READ ${path} text)
  string(APPEND entries "      {\"${name}\", R\"schedule(${text})schedule\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(scheduling/stock_schedules.cpp.in stock_schedules.cpp @ONLY)
add_library(tilewright_stock_schedules STATIC ${CMAKE_CURRENT_BINARY_DIR}/stock_schedules.cpp)
target_link_libraries(tilewright_stock_schedules PUBLIC tilewright_schedules)

# Lowering and compiling kernels of any kind.
add_library(tilewright_codegen STATIC
  kernels/instruction_check.cpp
  kernels/kernel.cpp
  kernels/object_file.cpp
  kernels/unit.cpp)
target_link_libraries(tilewright_codegen PUBLIC tilewright_schedules Halide::Halide PRIVATE CLI11::CLI11)

# Halide and LLVM do the work in these programs, so optimising our part only slows the build.
target_compile_options(tilewright_schedules PRIVATE -O0)
target_compile_options(tilewright_codegen PRIVATE -O0)

include(kernels/move.cmake)
include(cli/cli.cmake)
