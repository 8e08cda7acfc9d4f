# Making a block-quantized matrix. Its units are apart from those that multiply, so an app that only loads packed
# weights links none of them.
foreach(name destination pack quantize)
  target_sources(tilewright PRIVATE src/block_packing/${name}.cpp)
endforeach()
foreach(format IN LISTS TILEWRIGHT_BLOCK_FORMATS)
  tilewright_add_unit(pack_${format} GENERATOR tilewright_pack_generator ISAS lowest)
endforeach()
