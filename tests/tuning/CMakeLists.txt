if(TARGET tilewright_codegen)
  tilewright_add_test(tuning_test SOURCES per_cpu_test.cpp LIBRARIES tilewright_stock_schedules)
endif()
