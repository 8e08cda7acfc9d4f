if(TARGET tilewright_codegen AND PROJECT_IS_TOP_LEVEL)
  tilewright_add_python_test(install_test install_test.py)
endif()
