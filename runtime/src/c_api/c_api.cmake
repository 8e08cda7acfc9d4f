# The C interface: shared code, and one object of entry points for each element size and each rhs type.
tilewright_add_c_entry_points(tilewright
  src/c_api/block_packing.cpp
  src/c_api/blocks.cpp
  src/c_api/convert.cpp
  src/c_api/convert_and_pack.cpp
  src/c_api/layouts.cpp
  src/c_api/matmul.cpp)
foreach(bytes 1 2 4 8)
  math(EXPR bits "8 * ${bytes}")
  configure_file(src/c_api/layouts.cpp.in c_api/layouts_x${bits}.cpp @ONLY)
  tilewright_add_c_entry_points(tilewright ${CMAKE_CURRENT_BINARY_DIR}/c_api/layouts_x${bits}.cpp)
endforeach()
foreach(type IN LISTS TILEWRIGHT_TYPES)
  set(options ${TILEWRIGHT_OPTIONS_OF_${type}})
  configure_file(src/c_api/matmul.cpp.in c_api/matmul_${type}.cpp @ONLY)
  tilewright_add_c_entry_points(tilewright ${CMAKE_CURRENT_BINARY_DIR}/c_api/matmul_${type}.cpp)
endforeach()
# The handles of a block format are apart too, since each brings its kernels with it.
foreach(format IN LISTS TILEWRIGHT_BLOCK_FORMATS)
  string(TOUPPER ${format} FORMAT)
  set(handles kernels packing_kernels)
  set(packers nullptr &tilewright_packer_${format})
  foreach(handle packer IN ZIP_LISTS handles packers)
    configure_file(src/c_api/block_kernels.cpp.in c_api/${handle}_${format}.cpp @ONLY)
    tilewright_add_c_entry_points(tilewright ${CMAKE_CURRENT_BINARY_DIR}/c_api/${handle}_${format}.cpp)
  endforeach()
endforeach()
