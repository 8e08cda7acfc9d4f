# Matmul and mmt4d. One unit for each type of rhs, so that an app links only its own.
foreach(name block_copy direct epilogue gemm matmul mmt4d observer packed_layout packed_rhs piece_tiles piece_walker
    quantized request stage walker zero_points)
  target_sources(tilewright PRIVATE src/matmul/${name}.cpp)
endforeach()
foreach(type IN LISTS TILEWRIGHT_TYPES)
  tilewright_add_unit(matmul_${type} GENERATOR tilewright_matmul_generator
    SCHEDULES defaults.toml <isa>.toml <tuned> ISAS ${TILEWRIGHT_ISAS})
endforeach()
