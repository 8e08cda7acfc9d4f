# Block-quantized weights. Each format has units of its own, so that an app links only those that it names.
foreach(name block_layout)
  target_sources(tilewright PRIVATE src/blocks/${name}.cpp)
endforeach()
