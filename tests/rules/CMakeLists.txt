if(TARGET tilewright_codegen)
  tilewright_add_test(key_tables_test SOURCES key_tables_test.cpp manual_test.cpp LIBRARIES tilewright_stock_schedules)
  set_property(SOURCE manual_test.cpp PROPERTY COMPILE_DEFINITIONS
    TILEWRIGHT_SCHEDULES_PAGE="${PROJECT_SOURCE_DIR}/docs/schedules.md")
endif()
if(f32 IN_LIST TILEWRIGHT_TYPES)
  tilewright_add_test(work_per_byte_test SOURCES work_per_byte_test.cpp)
endif()
