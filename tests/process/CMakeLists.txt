# The runtime as a guest in someone else's process. WebAssembly has no threads, fork or shared libraries.
if(TILEWRIGHT_TARGET STREQUAL "wasm-32-wasi")
  return()
endif()

tilewright_add_test(pool_test SOURCES pool_test.cpp)
if(NOT TILEWRIGHT_HAS_ALL_TYPES)
  return()
endif()

add_library(process_plugin MODULE plugin.cpp)
target_include_directories(process_plugin PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(process_plugin PRIVATE tilewright)
target_compile_options(process_plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
set_target_properties(process_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

tilewright_add_test(process_test SOURCES resources_test.cpp streaming_test.cpp threads_test.cpp
  LIBRARIES tilewright::cblas_static ${CMAKE_DL_LIBS})
target_compile_definitions(process_test PRIVATE TILEWRIGHT_TEST_PLUGIN="$<TARGET_FILE:process_plugin>")
target_link_options(process_test PRIVATE LINKER:--wrap=malloc,--wrap=aligned_alloc,--wrap=pthread_create)
add_dependencies(process_test process_plugin)

if(TARGET tilewright_codegen)
  tilewright_add_python_test(linking_test linking_test.py)
  tilewright_add_python_test(output_files_test output_files_test.py)
  add_library(unusual_host OBJECT unusual_host.cpp)
  target_include_directories(unusual_host PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(unusual_host PRIVATE tilewright)
  tilewright_add_python_test(unusual_hosts_test unusual_hosts_test.py HOST_OBJECT=$<TARGET_OBJECTS:unusual_host>)
endif()

if(CMAKE_CROSSCOMPILING_EMULATOR OR TILEWRIGHT_SANITIZE MATCHES thread)
  # qemu-user 7.2 and ThreadSanitizer fail checks of their own when the child of a threaded process starts a thread.
  set_tests_properties(pool_test process_test PROPERTIES ENVIRONMENT GTEST_FILTER=-*Forked*)
endif()

# Two compiled programs, the stock library, and a pipeline that brings Halide's own runtime, all in one program.
if(TARGET tilewright_codegen)
  include(TilewrightHalide)
  find_package(fmt REQUIRED)
  add_executable(write_halide_pipeline halide_pipeline.cpp)
  target_link_libraries(write_halide_pipeline PRIVATE Halide::Halide fmt::fmt)
  tilewright_use_precompiled(write_halide_pipeline tilewright_halide_headers)
  add_custom_command(OUTPUT squares.o COMMAND write_halide_pipeline squares.o DEPENDS write_halide_pipeline)
  tilewright_add_library(first_program PROGRAM square.mlir)
  tilewright_add_library(second_program PROGRAM square.mlir)
  tilewright_add_test(beside_halide_test SOURCES beside_halide_test.cpp ${CMAKE_CURRENT_BINARY_DIR}/squares.o
    LIBRARIES first_program second_program Halide::Runtime ${CMAKE_DL_LIBS})
endif()
