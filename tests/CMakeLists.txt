include(googletest.cmake)
if(TILEWRIGHT_SANITIZE)
  # Optimising instrumented tests would take four times as long. The runtime itself is optimised as usual.
  set(sanitized_options -Og -g1)
endif()
tilewright_add_precompiled(tilewright_test_headers HEADERS <gmock/gmock.h> <gtest/gtest.h> <numeric> <random> <span>
  OPTIONS $<$<CONFIG:Release>:-O1> ${sanitized_options} LIBRARIES tilewright GTest::gmock)

# tilewright_add_test(NAME SOURCES file... [LIBRARIES target...])
# One CTest test for each program: GoogleTest lists the cases, and a process for each would be slow.
function(tilewright_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  tilewright_use_precompiled(${name} tilewright_test_headers)
  target_link_libraries(${name} PRIVATE tilewright tilewright_internal GTest::gmock GTest::gtest_main ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# tilewright_add_python_test(NAME SCRIPT [VARIABLE=value...])
# A unittest script that runs on the build machine. TILEWRIGHT_BUILD names the build folder.
function(tilewright_add_python_test name script)
  find_package(Python3 REQUIRED)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    TILEWRIGHT_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests ${ARGN})
endfunction()

list(LENGTH TILEWRIGHT_TYPES type_count)
list(LENGTH TILEWRIGHT_RHS_TYPES full_count)
string(COMPARE EQUAL ${type_count} ${full_count} TILEWRIGHT_HAS_ALL_TYPES)

add_subdirectory(contract)
add_subdirectory(layout)
add_subdirectory(c_api)
add_subdirectory(docs)
add_subdirectory(process)
add_subdirectory(matmul)
if(TILEWRIGHT_HAS_ALL_TYPES)
  add_subdirectory(blas)
  add_subdirectory(package)
  add_subdirectory(weights)
endif()
add_subdirectory(rules)
add_subdirectory(halide)
add_subdirectory(tuning)
add_subdirectory(program)
add_subdirectory(fuzz)
