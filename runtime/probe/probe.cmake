# The probe, in which `tilewright tune` measures. It links this archive to the kernels that it compiles, or, for
# another target, builds these sources. It finds both beside Halide, in the build tree as when it is installed.
if(NOT TARGET tilewright_cli)
  return()
endif()
add_library(tilewright_probe STATIC
  probe/case.cpp probe/main.cpp probe/matmul_case.cpp probe/move_case.cpp probe/program_case.cpp
  $<TARGET_OBJECTS:tilewright> "$<FILTER:$<TARGET_PROPERTY:tilewright,SOURCES>,INCLUDE,/move_[^/]+[.]o$>")
tilewright_compile_as_runtime(tilewright_probe)
target_link_libraries(tilewright_probe PRIVATE tilewright)
add_dependencies(tilewright_probe tilewright)
add_dependencies(tilewright_cli tilewright_probe)

get_target_property(folder tilewright_cli TILEWRIGHT_TOOL_FOLDER)
cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} NORMALIZE)
set_target_properties(tilewright_probe PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/runtime SYMBOLIC)
install(TARGETS tilewright_probe ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright)
install(DIRECTORY include probe src DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright/runtime
  FILES_MATCHING PATTERN *.h PATTERN *.cpp)
