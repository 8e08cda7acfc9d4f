if(TILEWRIGHT_HAS_ALL_TYPES)
  tilewright_add_test(matmul_test SOURCES
    epilogue_test.cpp float_state_test.cpp kernels_test.cpp long_sums_test.cpp matmul_test.cpp quantized_test.cpp
    refusals_test.cpp walker_test.cpp)
endif()
if(TARGET tilewright_codegen)
  tilewright_add_test(matmul_rules_test SOURCES rules_test.cpp LIBRARIES tilewright_stock_schedules)
endif()
