# The kernels that move data have a generator of their own, so that other kernels' changes do not rebuild them.
target_sources(tilewright_schedules PRIVATE scheduling/move_rules.cpp)
add_executable(tilewright_move_generator kernels/move_generator.cpp scheduling/move_shuffles.cpp)
target_link_libraries(tilewright_move_generator PRIVATE tilewright_codegen)
tilewright_use_precompiled(tilewright_move_generator tilewright_halide_headers)
