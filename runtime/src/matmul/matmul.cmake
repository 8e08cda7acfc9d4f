# Matmul and mmt4d. One unit for each type of rhs, so that an app links only its own.
foreach(name block_copy direct direct_product epilogue gemm kernel_calls long_calls matmul mmt4d nested
    packed_layout packed_rhs piece_tiles piece_walker prepared quantized recent_products request shared_rhs stage walker zero_points)
  target_sources(tilewright PRIVATE src/matmul/${name}.cpp)
endforeach()
tilewright_add_c_entry_points(tilewright src/matmul/observer.cpp)
foreach(type IN LISTS TILEWRIGHT_TYPES)
  tilewright_add_unit(matmul_${type} GENERATOR tilewright_matmul_generator
    SCHEDULES defaults.toml <isa>.toml <tuned> ISAS all)
endforeach()
# Every app links this, and it only sets up kernels that pass over a whole tile.
tilewright_compile_for_size(src/matmul/zero_points.cpp)
# Every C app links this, and it only points a plan at each product of a batch.
tilewright_compile_for_size(src/matmul/nested.cpp)
# Vectors would only stall on the scalar stores that a call of a kernel is set up with.
set_source_files_properties(src/matmul/direct.cpp src/matmul/piece_tiles.cpp src/matmul/prepared.cpp
  src/matmul/direct_product.cpp src/matmul/epilogue.cpp src/matmul/stage.cpp
  PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
