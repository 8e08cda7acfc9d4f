# tilewright_add_c_program(NAME SOURCE [LIBRARY...])
# Compiled as C99 and linked by the C compiler, which shows that the C++ library is not needed.
function(tilewright_add_c_program name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -Wpedantic)
  target_link_libraries(${name} PRIVATE ${ARGN} tilewright)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE C
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

tilewright_add_c_program(c_layouts_test layouts_test.c)
add_test(NAME c_layouts_test COMMAND c_layouts_test)
if(TILEWRIGHT_HAS_ALL_TYPES)
  tilewright_add_c_program(c_matmul_test matmul_test.c)
  add_test(NAME c_matmul_test COMMAND c_matmul_test)
endif()
