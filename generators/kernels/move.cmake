# The kernels that move data have a generator of their own, so that other kernels' changes do not rebuild them.
target_sources(tilewright_schedules PRIVATE rules/move_keys.cpp rules/move_rules.cpp)
add_library(tilewright_move_kernels STATIC kernels/move_kernels.cpp kernels/convert_unit.cpp kernels/move_unit.cpp)
target_link_libraries(tilewright_move_kernels PUBLIC tilewright_codegen)
add_executable(tilewright_move_generator kernels/move_generator.cpp)
target_link_libraries(tilewright_move_generator PRIVATE tilewright_move_kernels)
tilewright_use_precompiled(tilewright_move_kernels tilewright_halide_headers)
tilewright_use_precompiled(tilewright_move_generator tilewright_halide_headers)
