# The suite `blocks`, with those of its peers that are installed. Globs find them, so that installing one later
# configures the build again.
set(TILEWRIGHT_PYPI_PEERS ${TILEWRIGHT_PEERS}/pypi CACHE PATH
  "The folder that pip installed llama-cpp-python and onnxruntime into, for the benchmark")
target_sources(tilewright-bench PRIVATE
  blocks/ggml.cpp blocks/onnx_runtime.cpp blocks/ours.cpp blocks/problem.cpp blocks/suite.cpp blocks/weights.cpp)

file(GLOB ggml CONFIGURE_DEPENDS
  ${TILEWRIGHT_PYPI_PEERS}/lib*/libggml-base.so ${TILEWRIGHT_PYPI_PEERS}/lib*/libggml-cpu.so)
if(ggml)
  set_source_files_properties(blocks/ggml.cpp PROPERTIES
    COMPILE_DEFINITIONS TILEWRIGHT_BENCH_GGML=1 COMPILE_OPTIONS -isystem${TILEWRIGHT_PYPI_PEERS}/include)
  target_link_libraries(tilewright-bench PRIVATE ${ggml})
endif()

# Its makers' wheel has the newest library but no headers, so those come from conda-forge.
file(GLOB onnx_runtime CONFIGURE_DEPENDS ${TILEWRIGHT_PYPI_PEERS}/onnxruntime/capi/libonnxruntime.so.*)
file(GLOB onnx_runtime_headers CONFIGURE_DEPENDS ${TILEWRIGHT_PEERS}/include/onnxruntime/core/session)
if(onnx_runtime AND onnx_runtime_headers)
  list(GET onnx_runtime -1 onnx_runtime)
  set_source_files_properties(blocks/onnx_runtime.cpp PROPERTIES
    COMPILE_DEFINITIONS TILEWRIGHT_BENCH_ONNX_RUNTIME="${onnx_runtime}"
    COMPILE_OPTIONS -isystem${onnx_runtime_headers})
  target_include_directories(tilewright-bench SYSTEM PRIVATE ${TILEWRIGHT_PROTOZERO_INCLUDE_DIR})
endif()
