# The samples are built against an installed copy, with the command.
if(TARGET tilewright_codegen AND PROJECT_IS_TOP_LEVEL AND "f32" IN_LIST TILEWRIGHT_TYPES)
  tilewright_add_python_test(docs_test docs_test.py)
  tilewright_add_python_test(help_test help_test.py)
endif()
