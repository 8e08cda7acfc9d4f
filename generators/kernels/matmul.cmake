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
tilewright_add_generator(matmul)
