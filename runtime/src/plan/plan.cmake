# The executor of compiled programs.
target_sources(tilewright PRIVATE
  src/plan/block_matmul_step.cpp
  src/plan/checks.cpp
  src/plan/entry_points.cpp
  src/plan/executor.cpp
  src/plan/loop_step.cpp
  src/plan/map_kernel.cpp
  src/plan/map_step.cpp
  src/plan/matmul_step.cpp
  src/plan/static_scratch.cpp
  src/plan/steps.cpp)
# An object for each element size, so that a program links only the kernels that it names.
foreach(bytes 1 2 4 8)
  configure_file(src/plan/move_part.cpp.in plan/move_part_${bytes}.cpp @ONLY)
  target_sources(tilewright PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/plan/move_part_${bytes}.cpp)
endforeach()
