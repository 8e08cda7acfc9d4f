# Pack, unpack, pad, fill and transpose. One unit for each element size, so that an app links only its own.
target_sources(tilewright PRIVATE
  src/layout/blocks.cpp
  src/layout/copy_matrix.cpp
  src/layout/operations.cpp
  src/layout/relayout.cpp
  src/layout/staging.cpp
  src/layout/walk.cpp)
# Vectors would only stall on the scalar stores that a walk is set up with.
set_source_files_properties(src/layout/operations.cpp src/layout/relayout.cpp src/layout/walk.cpp
  PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
foreach(bytes 1 2 4 8)
  tilewright_add_unit(move_${bytes} GENERATOR tilewright_move_generator
    SCHEDULES layout/<isa>.toml <tuned> ISAS roots)
  foreach(part odd_tiles streamed)
    tilewright_add_unit(${part}_${bytes} GENERATOR tilewright_move_generator
      SCHEDULES layout/<isa>.toml ISAS roots)
  endforeach()
endforeach()
foreach(unit stream convert)
  tilewright_add_unit(${unit} GENERATOR tilewright_move_generator ISAS roots)
endforeach()
