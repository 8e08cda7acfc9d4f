# The executor of compiled programs.
target_sources(tilewright PRIVATE
  src/plan/checks.cpp
  src/plan/executor.cpp
  src/plan/loop_step.cpp
  src/plan/map_kernel.cpp
  src/plan/map_step.cpp
  src/plan/static_scratch.cpp
  src/plan/steps.cpp)
tilewright_add_c_entry_points(tilewright src/plan/block_matmul_step.cpp src/plan/entry_points.cpp src/plan/matmul_step.cpp)
# An object for each element size, so that a program links only the kernels that it names.
foreach(bytes 1 2 4 8)
  configure_file(src/plan/move_part.cpp.in plan/move_part_${bytes}.cpp @ONLY)
  tilewright_add_c_entry_points(tilewright ${CMAKE_CURRENT_BINARY_DIR}/plan/move_part_${bytes}.cpp)
endforeach()
