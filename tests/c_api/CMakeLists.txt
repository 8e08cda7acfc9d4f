# tilewright_add_c_test(NAME SOURCE [LIBRARY...])
# Compiled as C99 and linked by the C compiler, which shows that the C++ library is not needed.
function(tilewright_add_c_test name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -Wpedantic)
  target_link_libraries(${name} PRIVATE ${ARGN} tilewright)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE C
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name})
endfunction()
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

tilewright_add_c_test(c_layouts_test layouts_test.c)
