# The autotuner. tilewright_search chooses, logs and reports with neither Halide nor a clock, and tilewright_tuner
# compiles and measures.
add_library(tilewright_search STATIC)
foreach(name library_rules log
    families/box families/family families/sampling
    report/changed_keys report/plot report/report report/schedule_text report/summary
    search/choice search/record search/samples search/search search/session
    spaces/block_changes spaces/kernel_sizes spaces/matmul_changes spaces/matmul_space spaces/program_space
    spaces/reduce_space spaces/walk_space)
  target_sources(tilewright_search PRIVATE tuning/${name}.cpp)
endforeach()
target_link_libraries(tilewright_search PUBLIC tilewright_shape_file tilewright_stock_schedules)
target_include_directories(tilewright_search SYSTEM PRIVATE ${TILEWRIGHT_TOML_INCLUDE_DIR})
tilewright_use_precompiled(tilewright_search tilewright_plain_headers)

# A shape file may have millions of rows, so this is optimised.
add_library(tilewright_shape_file STATIC tuning/shapes.cpp)
target_link_libraries(tilewright_shape_file PUBLIC tilewright tilewright_files tilewright_stock_schedules)

add_library(tilewright_tuner STATIC
  tuning/library_tasks.cpp tuning/measure/device.cpp tuning/measure/matmul_workload.cpp tuning/measure/peak.cpp
  tuning/measure/probe_builder.cpp tuning/program_tasks.cpp)
target_link_libraries(tilewright_tuner PUBLIC tilewright_search tilewright_compiler tilewright_tuned_library)
tilewright_use_precompiled(tilewright_tuner tilewright_halide_headers)

target_sources(tilewright_cli PRIVATE cli/tune.cpp cli/tune_options.cpp cli/tune_results.cpp)
target_link_libraries(tilewright_cli PRIVATE tilewright_tuner)
set_target_properties(tilewright_cli PROPERTIES TILEWRIGHT_TOOL_FOLDER ${halide_from_command})
