# The tilewright command.
add_executable(tilewright_cli
  cli/bench.cpp
  cli/compile.cpp
  cli/image.cpp
  cli/info.cpp
  cli/library.cpp
  cli/link_line.cpp
  cli/main.cpp
  cli/program_call.cpp
  cli/program_options.cpp
  cli/run.cpp
  cli/web_module.cpp)
target_link_libraries(tilewright_cli PRIVATE
  tilewright tilewright_compiler tilewright_files tilewright_stock_schedules tilewright_tuned_library CLI11::CLI11)
tilewright_use_precompiled(tilewright_cli tilewright_halide_headers)

# What `tilewright pack` does. Its loops over a tokenizer's strings and over all weights are optimised.
add_library(tilewright_packing_loops STATIC files/gguf.cpp files/gguf_reader.cpp weights/value_error.cpp)
target_link_libraries(tilewright_packing_loops PUBLIC tilewright_files tilewright_internal)
target_compile_options(tilewright_packing_loops PRIVATE -O1)
add_library(tilewright_packing STATIC)
foreach(name gguf_parts header_writer joins matrix_reader model packing_plan tensor_writer)
  target_sources(tilewright_packing PRIVATE weights/${name}.cpp)
endforeach()
target_link_libraries(tilewright_packing PUBLIC tilewright_packing_loops tilewright_stock_schedules tilewright_weights)
tilewright_use_precompiled(tilewright_packing tilewright_plain_headers)
target_sources(tilewright_cli PRIVATE cli/pack.cpp)
target_link_libraries(tilewright_cli PRIVATE tilewright_packing)
foreach(type IN LISTS TILEWRIGHT_TYPES)
  string(APPEND tables "TILEWRIGHT_TABLE(${type})")
endforeach()
set_property(SOURCE weights/matrix_reader.cpp PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_TABLES=${tables})

# The installed command brings its own Halide, in a folder where no other program looks for one.
include(GNUInstallDirs)
set(halide_folder ${CMAKE_INSTALL_LIBDIR}/tilewright)
file(RELATIVE_PATH halide_from_command /${CMAKE_INSTALL_BINDIR} /${halide_folder})
set_property(SOURCE host/system.cpp PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_TOOL_FOLDER="${halide_from_command}")
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE prefix_from_command)
set_property(SOURCE host/system.cpp APPEND PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_PREFIX_FROM_COMMAND="${prefix_from_command}")
set_target_properties(tilewright_cli PROPERTIES
  OUTPUT_NAME tilewright EXPORT_NAME cli INSTALL_RPATH "$ORIGIN/${halide_from_command}")
install(TARGETS tilewright_cli)
install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide LIBRARY DESTINATION ${halide_folder})
install(FILES ${TILEWRIGHT_HALIDE_LICENSE} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright/halide)
# The command holds code from these libraries too. Debian keeps each one's licence beside its package.
foreach(package libcli11-dev libfmt-dev libprotozero-dev libtomlplusplus-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright/${package})
endforeach()
get_target_property(fmt_type fmt::fmt TYPE)
if(fmt_type STREQUAL SHARED_LIBRARY)
  install(IMPORTED_RUNTIME_ARTIFACTS fmt::fmt LIBRARY DESTINATION ${halide_folder})
endif()
