# The kernels that move data have a generator of their own, so that other kernels' changes do not rebuild them.
target_sources(tilewright_schedules PRIVATE rules/move_keys.cpp rules/move_rules.cpp)
add_library(tilewright_move_kernels STATIC kernels/move_kernels.cpp kernels/convert_unit.cpp kernels/move_unit.cpp)
tilewright_add_generator(move)
