# What `tilewright library` does, for the command. stock_tree.cmake has the files that it starts from.
add_library(tilewright_tuned_library STATIC
  library/file_tree.cpp
  library/object_cache.cpp
  library/objects.cpp
  library/package_files.cpp
  library/parts.cpp
  library/source_library.cpp
  library/stock_tree.cpp
  library/tools.cpp
  library/tuned_library.cpp)
target_link_libraries(tilewright_tuned_library PUBLIC
  tilewright_files tilewright_matmul_kernels tilewright_move_kernels tilewright_pack_kernels
  tilewright_decoder_kernels tilewright_stock_schedules)
tilewright_use_precompiled(tilewright_tuned_library tilewright_halide_headers)
