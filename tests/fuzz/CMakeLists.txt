if(TARGET tilewright_codegen)
  tilewright_add_test(fuzz_findings_test SOURCES findings_test.cpp fuzzer.cpp LIBRARIES tilewright_program tilewright_packing_loops)
  set_tests_properties(fuzz_findings_test PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
