# Matmul's rules and kernels, for the stock library's generator and for the tilewright command.
target_sources(tilewright_schedules PRIVATE rules/block_rules.cpp rules/matmul_keys.cpp rules/matmul_rules.cpp)
add_library(tilewright_matmul_kernels STATIC
  algorithms/blocks.cpp
  kernels/block_kernels.cpp
  kernels/matmul_kernels.cpp
  kernels/matmul_unit.cpp
  kernels/row_streams.cpp
  kernels/stage_kernels.cpp
  scheduling/block_schedule.cpp
  scheduling/tile_passes.cpp
  scheduling/tile_schedule.cpp)
target_link_libraries(tilewright_matmul_kernels PUBLIC tilewright_codegen)
add_executable(tilewright_matmul_generator kernels/matmul_generator.cpp)
target_link_libraries(tilewright_matmul_generator PRIVATE tilewright_matmul_kernels)
tilewright_use_precompiled(tilewright_matmul_kernels tilewright_halide_headers)
tilewright_use_precompiled(tilewright_matmul_generator tilewright_halide_headers)
