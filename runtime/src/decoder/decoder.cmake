# The operations of decoder.h, and their C entry points. Those of attention have an object for each type of cache.
foreach(name attention checks rows)
  target_sources(tilewright PRIVATE src/decoder/${name}.cpp)
endforeach()
tilewright_add_unit(decoder GENERATOR tilewright_decoder_generator SCHEDULES decoder.toml map.toml ISAS roots)
tilewright_add_c_entry_points(tilewright src/c_api/decoder.cpp)
foreach(type f32 f16 bf16)
  if(type IN_LIST TILEWRIGHT_TYPES)
    configure_file(src/c_api/attention.cpp.in c_api/attention_${type}.cpp @ONLY)
    tilewright_add_c_entry_points(tilewright ${CMAKE_CURRENT_BINARY_DIR}/c_api/attention_${type}.cpp)
  endif()
endforeach()
# With errno to set, a square root would be a call of libm.
set_source_files_properties(src/decoder/attention.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno SKIP_PRECOMPILE_HEADERS ON)
