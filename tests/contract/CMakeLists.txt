tilewright_add_test(contract_test SOURCES isa_test.cpp plan_format_test.cpp types_test.cpp)
if(TARGET tilewright_codegen)
  tilewright_add_python_test(folders_test folders_test.py)
endif()
