# Block-quantized weights. Each format has units of its own, so that an app links only those that it names.
foreach(name block_layout block_matmul block_walk unpack_blocks)
  target_sources(tilewright PRIVATE src/blocks/${name}.cpp)
endforeach()
# The unit matmul_blocks has the kernels that all formats share.
foreach(format IN LISTS TILEWRIGHT_BLOCK_FORMATS ITEMS blocks)
  tilewright_add_unit(matmul_${format} GENERATOR tilewright_matmul_generator
    SCHEDULES defaults.toml blocks.toml <tuned> ISAS all)
endforeach()
