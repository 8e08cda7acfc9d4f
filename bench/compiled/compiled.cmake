# The suites of compiled programs. They are a program of their own, because it needs the whole compiler.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/compiled)
set(libraries "")
set(small "")
set(networks "")

foreach(shape 8x8x8 12x12x12 13x15x7 16x16x16 23x23x23 24x24x24 32x32x32 48x48x48 64x64x64 8x64x32 64x8x32)
  string(REPLACE x ";" sizes ${shape})
  list(POP_FRONT sizes m n k)
  configure_file(compiled/matmul.mlir.in ${folder}/matmul_${shape}.mlir @ONLY)
  list(APPEND libraries matmul_${shape})
  string(APPEND small " X(matmul_${shape}_run, ${m}, ${n}, ${k})")
endforeach()

foreach(layers 784x512x256x10 1024x1024x1024x1024)
  string(REPLACE x ";" sizes ${layers})
  list(POP_FRONT sizes size0 size1 size2 size3)
  foreach(batch 1 16 256)
    configure_file(compiled/network.mlir.in ${folder}/network_${size0}_${batch}.mlir @ONLY)
    list(APPEND libraries network_${size0}_${batch})
    string(APPEND networks " X(network_${size0}_${batch}_run, ${batch}, ${size0}, ${size1}, ${size2}, ${size3})")
  endforeach()
endforeach()

set(includes "")
foreach(name IN LISTS libraries)
  tilewright_add_library(${name} PROGRAM ${folder}/${name}.mlir)
  string(APPEND includes "#include \"${name}.h\"\n")
endforeach()
file(READ compiled/matmul.mlir.in matmul_template)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS compiled/matmul.mlir.in)
file(GENERATE OUTPUT ${folder}/programs.h CONTENT "#pragma once
${includes}
#define TILEWRIGHT_SMALL_MATMULS(X)${small}
#define TILEWRIGHT_NETWORKS(X)${networks}
inline constexpr const char* kMatmulTemplate = R\"(${matmul_template})\";
")

add_executable(tilewright-bench-compiled compiled/suites.cpp)
target_include_directories(tilewright-bench-compiled SYSTEM PRIVATE ${folder})
target_link_libraries(tilewright-bench-compiled PRIVATE tilewright_bench_harness tilewright_compiler ${libraries})
add_dependencies(benchmarks tilewright-bench-compiled)
