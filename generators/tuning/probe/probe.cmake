# The probe, in which `tilewright tune` measures. It is an app for the target, so it is compiled as the runtime is.
# The tuner links this archive to the kernels that it compiles, or, for another target, builds these sources and the
# runtime's. It finds them all beside Halide, in the build tree as when it is installed.
set(probe_source ${CMAKE_CURRENT_LIST_DIR})
file(GLOB sources CONFIGURE_DEPENDS ${probe_source}/*.cpp)
add_library(tilewright_probe STATIC ${sources} src/os/machine.cpp src/os/process.cpp $<TARGET_OBJECTS:tilewright>
  "$<FILTER:$<FILTER:$<TARGET_PROPERTY:tilewright,SOURCES>,INCLUDE,[.]o$>,EXCLUDE,/matmul_[^/]+$>")
tilewright_compile_as_runtime(tilewright_probe)
target_link_libraries(tilewright_probe PRIVATE tilewright)
add_dependencies(tilewright_probe tilewright)
add_dependencies(tilewright_cli tilewright_probe)

get_target_property(folder tilewright_cli TILEWRIGHT_TOOL_FOLDER)
cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} NORMALIZE)
set_target_properties(tilewright_probe PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/runtime ${folder}/runtime SYMBOLIC)
file(CREATE_LINK ${probe_source} ${folder}/probe SYMBOLIC)
install(TARGETS tilewright_probe ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright)
install(DIRECTORY ${probe_source} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright
  FILES_MATCHING PATTERN *.h PATTERN *.cpp)
