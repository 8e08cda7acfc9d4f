# The optional library that reads weights files. Like the stock library, a C compiler can link it.
add_library(tilewright_weights STATIC
  src/os/mapped_file.cpp
  src/os/mapped_file_windows.cpp
  weights/file.cpp
  weights/header.cpp
  weights/json.cpp)
tilewright_add_c_entry_points(tilewright_weights weights/c_block_rhs.cpp weights/c_weights.cpp)
foreach(type IN LISTS TILEWRIGHT_TYPES)
  configure_file(weights/c_rhs.cpp.in weights/c_rhs_${type}.cpp @ONLY)
  tilewright_add_c_entry_points(tilewright_weights ${CMAKE_CURRENT_BINARY_DIR}/weights/c_rhs_${type}.cpp)
endforeach()
tilewright_compile_as_runtime(tilewright_weights -Os)
target_include_directories(tilewright_weights PRIVATE .)
target_link_libraries(tilewright_weights PUBLIC tilewright)
tilewright_install_library(tilewright_weights weights DESCRIPTION "Reads safetensors files with packed matrices"
  LIBS "-ltilewright ${system_libraries}")
