tilewright_add_test(blas_test SOURCES blas_test.cpp LIBRARIES tilewright::cblas_static)
if(TARGET tilewright_codegen)
  tilewright_add_python_test(blas_reference_test reference_test.py
    BLAS_FOLDER=/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas LAPACK_FOLDER=/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lapack)
endif()
