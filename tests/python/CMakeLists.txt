# These import whichever tilewright Python finds, so `make wheel-test` runs them on an installed wheel too.
if(TARGET tilewright_python)
  foreach(name arrays layouts manual matmul models packed process torch)
    tilewright_add_python_test(python_${name}_test ${name}_test.py
      PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests)
  endforeach()
endif()
