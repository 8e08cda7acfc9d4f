if(TARGET tilewright_codegen)
  tilewright_add_test(halide_test SOURCES instruction_check_test.cpp passes_test.cpp statement_test.cpp
    LIBRARIES tilewright_matmul_kernels tilewright_move_kernels)
endif()
