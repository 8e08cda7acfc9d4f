# These are compiled for the target, so they run in cross and sanitizer builds too.
tilewright_add_library(layers PROGRAM layers.mlir FUNCTION forward)
tilewright_add_library(small PROGRAM layers.mlir FUNCTION accumulate)
tilewright_add_library(ragged PROGRAM layers.mlir FUNCTION scale)
tilewright_add_library(relu PROGRAM layers.mlir FUNCTION rectify)
tilewright_add_library(tables PROGRAM tables.mlir SCHEDULE tables.toml)
tilewright_add_library(matrix PROGRAM sums.mlir)
tilewright_add_library(whole_model PROGRAM network.onnx)
tilewright_add_library(mapped_model PROGRAM network.onnx DIMS batch=2 WEIGHTS_FILE)
tilewright_add_library(block_layers PROGRAM block_layers.onnx WEIGHTS_FILE)
tilewright_add_test(compiled_library_test SOURCES block_layers_test.cpp library_test.cpp network_test.cpp
  LIBRARIES block_layers layers mapped_model matrix ragged relu small tables whole_model)
target_compile_definitions(compiled_library_test PRIVATE
  BLOCK_WEIGHTS_FILE="$<TARGET_PROPERTY:block_layers,TILEWRIGHT_WEIGHTS_FILE>"
  WEIGHTS_FILE="$<TARGET_PROPERTY:mapped_model,TILEWRIGHT_WEIGHTS_FILE>")
if(TARGET network_app)
  add_test(NAME network_app COMMAND network_app)
endif()

if(TARGET tilewright_codegen)
  tilewright_add_test(program_test SOURCES rewrites_test.cpp sizes_test.cpp LIBRARIES tilewright_program)
  tilewright_add_test(builder_test SOURCES approximations_test.cpp builder_test.cpp LIBRARIES tilewright_compiler)
  foreach(name block_weights command constants exported_operations importers_layers large_programs mlir_text moves
      networks onnx onnx_operators places printed_models random_programs
      reductions scalar_chains scalar_operations windows)
    tilewright_add_python_test(${name}_test ${name}_test.py)
  endforeach()
  # It is long, so CTest should start it first. Otherwise it runs alone at the end.
  set_tests_properties(scalar_operations_test PROPERTIES COST 75)
  tilewright_add_python_test(shipping_test shipping_test.py)
endif()
