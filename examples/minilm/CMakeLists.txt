cmake_minimum_required(VERSION 3.28)
project(minilm CXX)
if(NOT TARGET tilewright::weights)
  find_package(tilewright REQUIRED)
endif()

add_executable(minilm encoder.cpp main.cpp rows.cpp)
target_link_libraries(minilm PRIVATE tilewright::weights)

# tilewright chooses its kernels at run time, but our own loops are vectorized for this machine.
set(vector_options -O3 -fopenmp-simd -ffp-contract=fast -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND vector_options -march=native -mprefer-vector-width=512)
endif()
set_source_files_properties(rows.cpp PROPERTIES COMPILE_OPTIONS "${vector_options}")
