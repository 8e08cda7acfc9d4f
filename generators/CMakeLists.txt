# Everything here runs on the build machine. It may use the runtime's public headers and those of
# runtime/src/contract, and the runtime may use nothing from here.
include(TilewrightHalide)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_path(TILEWRIGHT_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
find_path(TILEWRIGHT_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# Halide and LLVM do the work in these programs, so optimising our part would only slow the build. A target whose
# sources include Halide.h uses tilewright_halide_headers, and any other uses tilewright_plain_headers.
set(plain_headers <fmt/format.h> <fmt/ranges.h> <algorithm> <filesystem> <fstream> <functional> <map> <memory>
  <optional> <ranges> <set> <span> <sstream> <variant> <vector>)
tilewright_add_precompiled(tilewright_plain_headers HEADERS ${plain_headers} OPTIONS -O0 LIBRARIES fmt::fmt)
tilewright_add_precompiled(tilewright_halide_headers HEADERS <Halide.h> ${plain_headers} OPTIONS -O0
  LIBRARIES fmt::fmt Halide::Halide)

# The build machine's operating system.
add_library(tilewright_host STATIC
  host/open_files.cpp host/partial_file.cpp host/process.cpp host/system.cpp host/temporary_folder.cpp host/toolchain.cpp
  ${PROJECT_SOURCE_DIR}/runtime/src/os/machine.cpp)
target_include_directories(tilewright_host PUBLIC .)
target_link_libraries(tilewright_host PRIVATE tilewright_internal fmt::fmt ${CMAKE_DL_LIBS})
tilewright_use_precompiled(tilewright_host tilewright_plain_headers)

# The files that the tool reads and writes. They may be large, so this is optimised.
add_library(tilewright_files STATIC files/csv.cpp files/files.cpp files/npy.cpp)
target_link_libraries(tilewright_files PUBLIC tilewright_host fmt::fmt)
target_compile_options(tilewright_files PRIVATE -O1)

# Schedule files and targets; no Halide.
add_library(tilewright_schedules STATIC
  rules/key_kinds.cpp
  rules/key_table.cpp
  rules/schedule_file.cpp
  rules/section.cpp
  rules/targets.cpp)
target_include_directories(tilewright_schedules PUBLIC .)
target_include_directories(tilewright_schedules SYSTEM PRIVATE ${TILEWRIGHT_TOML_INCLUDE_DIR})
target_link_libraries(tilewright_schedules PUBLIC tilewright_internal fmt::fmt)
tilewright_use_precompiled(tilewright_schedules tilewright_plain_headers)

# The schedule folder as strings, for programs that are installed.
set(entries "")
foreach(name IN LISTS TILEWRIGHT_SCHEDULE_NAMES)
  tilewright_schedule_path(path ${name})
  file(READ ${path} text)
  string(APPEND entries "      {\"${name}\", R\"schedule(${text})schedule\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(rules/stock_schedules.cpp.in stock_schedules.cpp @ONLY)
add_library(tilewright_stock_schedules STATIC ${CMAKE_CURRENT_BINARY_DIR}/stock_schedules.cpp)
target_link_libraries(tilewright_stock_schedules PUBLIC tilewright_schedules)
tilewright_use_precompiled(tilewright_stock_schedules tilewright_plain_headers)

# Lowering and compiling kernels of any kind.
file(GLOB halide_sources CONFIGURE_DEPENDS halide/*.cpp halide/passes/*.cpp)
add_library(tilewright_codegen STATIC
  ${halide_sources}
  kernels/instruction_check.cpp
  kernels/object_file.cpp
  kernels/rule_descriptions.cpp
  kernels/unit.cpp
  scheduling/move_shuffles.cpp
  scheduling/odd_shuffles.cpp)
target_link_libraries(tilewright_codegen PUBLIC tilewright_schedules Halide::Halide
  PRIVATE tilewright_files CLI11::CLI11)
tilewright_use_precompiled(tilewright_codegen tilewright_halide_headers)
# Keeps the destructors that these files instantiate from replacing Halide's own.
set_source_files_properties(halide/relaxed_backend.cpp halide/riscv_backend.cpp halide/stream_backend.cpp PROPERTIES
  COMPILE_OPTIONS -fvisibility-inlines-hidden SKIP_PRECOMPILE_HEADERS ON)

# Makes the program that generates the kernels of the library tilewright_NAME_kernels.
function(tilewright_add_generator name)
  target_link_libraries(tilewright_${name}_kernels PUBLIC tilewright_codegen)
  add_executable(tilewright_${name}_generator kernels/${name}_generator.cpp)
  target_link_libraries(tilewright_${name}_generator PRIVATE tilewright_${name}_kernels)
  tilewright_use_precompiled(tilewright_${name}_kernels tilewright_halide_headers)
  tilewright_use_precompiled(tilewright_${name}_generator tilewright_halide_headers)
endfunction()

include(kernels/move.cmake)
include(kernels/matmul.cmake)
include(kernels/pack.cmake)
include(kernels/decoder.cmake)
include(program/program.cmake)
include(library/library.cmake)
include(cli/cli.cmake)
include(tuning/tuning.cmake)
