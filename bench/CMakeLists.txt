# The benchmark. It is built only on request: cmake --build build --target benchmarks
set(TILEWRIGHT_PEERS ${PROJECT_SOURCE_DIR}/.peers CACHE PATH "The prefix that holds the benchmark's peers")
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(tilewright-bench
  harness/json.cpp
  harness/machine.cpp
  harness/main.cpp
  harness/report.cpp
  harness/shapes.cpp
  harness/suite.cpp
  harness/timing.cpp
  peers/peers.cpp
  layout/onednn.cpp
  layout/plain_loops.cpp
  layout/problem.cpp
  layout/suites.cpp
  matmul/blas.cpp
  matmul/libxsmm.cpp
  matmul/onednn.cpp
  matmul/ours.cpp
  matmul/problem.cpp
  matmul/suites.cpp)
target_include_directories(tilewright-bench PRIVATE .)
target_compile_options(tilewright-bench PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(tilewright-bench PRIVATE
  tilewright fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(harness/main.cpp harness/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(layout/plain_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(harness/machine.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
set_property(SOURCE harness/main.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  TILEWRIGHT_BENCH_SHAPES="${CMAKE_CURRENT_SOURCE_DIR}/shapes.csv")
set_property(SOURCE peers/peers.cpp APPEND PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_BENCH_PEERS="${TILEWRIGHT_PEERS}")
list(TRANSFORM TILEWRIGHT_TYPES PREPEND TILEWRIGHT_BENCH_TYPE_ OUTPUT_VARIABLE types)
set_property(SOURCE matmul/ours.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${types})

# A glob, so that installing oneDNN later configures the build again.
file(GLOB onednn CONFIGURE_DEPENDS ${TILEWRIGHT_PEERS}/lib/libdnnl.so)
if(onednn)
  target_compile_definitions(tilewright-bench PRIVATE TILEWRIGHT_BENCH_ONEDNN=1)
  target_include_directories(tilewright-bench SYSTEM PRIVATE ${TILEWRIGHT_PEERS}/include)
  target_link_libraries(tilewright-bench PRIVATE ${onednn})
  # It may need a newer C++ library than the compiler's. The prefix has one, which is found at run time.
  target_link_options(tilewright-bench PRIVATE LINKER:--allow-shlib-undefined)
endif()

add_custom_target(benchmarks DEPENDS tilewright-bench)

foreach(calls 0 1)
  add_executable(size_app_${calls} size/app.cpp)
  target_compile_definitions(size_app_${calls} PRIVATE TILEWRIGHT_BENCH_CALLS_MATMUL=${calls})
  target_link_libraries(size_app_${calls} PRIVATE tilewright)
  target_link_options(size_app_${calls} PRIVATE -static -s LINKER:--gc-sections)
  set_target_properties(size_app_${calls} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(benchmarks size_app_${calls})
endforeach()
