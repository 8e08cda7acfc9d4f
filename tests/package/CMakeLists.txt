if(TARGET tilewright_codegen AND PROJECT_IS_TOP_LEVEL)
  tilewright_add_python_test(install_test install_test.py)
  tilewright_add_python_test(tuned_library_test tuned_library_test.py)
endif()
