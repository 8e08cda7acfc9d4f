# The optional library that reads weights files. Like the stock library, a C compiler can link it.
add_library(tilewright_weights STATIC
  src/os/mapped_file.cpp
  weights/file.cpp
  weights/header.cpp
  weights/json.cpp)
tilewright_add_c_entry_points(tilewright_weights weights/c_block_rhs.cpp weights/c_weights.cpp)
foreach(type IN LISTS TILEWRIGHT_TYPES)
  configure_file(weights/c_rhs.cpp.in weights/c_rhs_${type}.cpp @ONLY)
  tilewright_add_c_entry_points(tilewright_weights ${CMAKE_CURRENT_BINARY_DIR}/weights/c_rhs_${type}.cpp)
endforeach()
target_include_directories(tilewright_weights PRIVATE . src)
target_compile_options(tilewright_weights PRIVATE
  $<$<CONFIG:Release>:-Os> -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
set_target_properties(tilewright_weights PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(tilewright_weights PUBLIC tilewright)
tilewright_install_library(tilewright_weights weights DESCRIPTION "Reads safetensors files with packed matrices"
  LIBS "-ltilewright -lpthread -lm")
