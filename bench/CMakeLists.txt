# The benchmark. It is built only on request: cmake --build build --target benchmarks
set(TILEWRIGHT_PEERS ${PROJECT_SOURCE_DIR}/.peers CACHE PATH "The prefix that holds the benchmark's peers")
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tilewright_bench_harness OBJECT
  harness/json.cpp
  harness/machine.cpp
  harness/main.cpp
  harness/read_rate.cpp
  harness/report.cpp
  harness/shapes.cpp
  harness/suite.cpp
  harness/timing.cpp
  peers/peers.cpp
  matmul/libxsmm.cpp
  matmul/onednn.cpp
  matmul/ours.cpp
  matmul/problem.cpp)
target_include_directories(tilewright_bench_harness PUBLIC .)
target_compile_options(tilewright_bench_harness PUBLIC $<$<CONFIG:Release>:-O2>)
target_link_libraries(tilewright_bench_harness PUBLIC
  tilewright tilewright_files fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_executable(tilewright-bench
  layout/conversions.cpp
  layout/onednn.cpp
  layout/plain_loops.cpp
  layout/problem.cpp
  layout/suites.cpp
  matmul/blas.cpp
  matmul/cliffs.cpp
  matmul/small.cpp
  matmul/suites.cpp
  matmul/thin.cpp)
target_link_libraries(tilewright-bench PRIVATE tilewright_bench_harness tilewright_internal)
set_source_files_properties(harness/main.cpp harness/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(layout/plain_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(harness/machine.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_property(SOURCE harness/main.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  TILEWRIGHT_BENCH_SHAPES="${CMAKE_CURRENT_SOURCE_DIR}/shapes.csv")
set_property(SOURCE peers/peers.cpp APPEND PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_BENCH_PEERS="${TILEWRIGHT_PEERS}")
list(TRANSFORM TILEWRIGHT_TYPES PREPEND TILEWRIGHT_BENCH_TYPE_ OUTPUT_VARIABLE types)
set_property(SOURCE matmul/ours.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${types})

# A glob, so that installing oneDNN later configures the build again.
file(GLOB onednn CONFIGURE_DEPENDS ${TILEWRIGHT_PEERS}/lib/libdnnl.so)
if(onednn)
  target_compile_definitions(tilewright_bench_harness PUBLIC TILEWRIGHT_BENCH_ONEDNN=1)
  target_include_directories(tilewright_bench_harness SYSTEM PUBLIC ${TILEWRIGHT_PEERS}/include)
  target_link_libraries(tilewright_bench_harness PUBLIC ${onednn})
  # It may need a newer C++ library than the compiler's. The prefix has one, which is found at run time.
  target_link_options(tilewright_bench_harness PUBLIC LINKER:--allow-shlib-undefined)
endif()

add_executable(tilewright-model-threads matmul/model_threads.cpp harness/shapes.cpp)
target_include_directories(tilewright-model-threads PRIVATE .)
target_link_libraries(tilewright-model-threads PRIVATE tilewright tilewright_internal tilewright_files fmt::fmt)

add_custom_target(benchmarks DEPENDS tilewright-bench tilewright-model-threads)
include(blocks/blocks.cmake)
include(compiled/compiled.cmake)

add_library(tilewright_timed_matmul MODULE python_package/timed_matmul.cpp)
target_link_libraries(tilewright_timed_matmul PRIVATE tilewright)
set_target_properties(tilewright_timed_matmul PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(benchmarks tilewright_timed_matmul)

foreach(calls 0 1)
  add_executable(size_app_${calls} size/app.cpp)
  target_compile_definitions(size_app_${calls} PRIVATE TILEWRIGHT_BENCH_CALLS_MATMUL=${calls})
  target_link_libraries(size_app_${calls} PRIVATE tilewright)
  target_link_options(size_app_${calls} PRIVATE -static -s LINKER:--gc-sections)
  set_target_properties(size_app_${calls} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(benchmarks size_app_${calls})
endforeach()
