# Only `tilewright compile --module` links this. It is compiled here so that the build and the linter check it.
add_library(tilewright_module_exports OBJECT module/exports.cpp)
tilewright_compile_as_runtime(tilewright_module_exports)
target_link_libraries(tilewright_module_exports PRIVATE tilewright)
target_compile_definitions(tilewright_module_exports PRIVATE TILEWRIGHT_PROGRAM=any_program)
