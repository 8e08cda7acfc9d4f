if(TILEWRIGHT_HAS_ALL_TYPES)
  tilewright_add_test(matmul_test SOURCES
    caches_test.cpp epilogue_test.cpp float_state_test.cpp kernels_test.cpp long_sums_test.cpp lookahead_test.cpp
    many_threads_test.cpp matmul_test.cpp nested_test.cpp packed_rhs_test.cpp prepared_test.cpp quantized_test.cpp
    refusals_test.cpp stock_rules_test.cpp walker_test.cpp)
endif()
if(TARGET tilewright_codegen)
  tilewright_add_test(matmul_rules_test SOURCES rules_test.cpp LIBRARIES tilewright_stock_schedules)
endif()
if(TARGET tilewright_codegen AND "avx2" IN_LIST TILEWRIGHT_ISAS)
  tilewright_add_library(any_size PROGRAM product.mlir)
  add_executable(one_product one_product.cpp)
  target_link_libraries(one_product PRIVATE any_size tilewright)
  tilewright_add_python_test(cachegrind_test cachegrind_test.py APP=$<TARGET_FILE:one_product>)
endif()
