# A user's project, which the tests copy out of the checkout. It takes tilewright from an installed package, or
# from the git repository that TILEWRIGHT_URL names.
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES C CXX)
enable_testing()

if(TILEWRIGHT_URL)
  include(FetchContent)
  FetchContent_Declare(tilewright GIT_REPOSITORY ${TILEWRIGHT_URL} GIT_TAG ${TILEWRIGHT_COMMIT})
  FetchContent_MakeAvailable(tilewright)
else()
  find_package(tilewright 0.1 REQUIRED)
endif()

add_executable(multiply multiply.c)
target_link_libraries(multiply PRIVATE tilewright::tilewright)
add_test(NAME multiply COMMAND multiply)

foreach(check check_target check_blocks)
  add_executable(${check} ${check}.cpp)
  target_link_libraries(${check} PRIVATE tilewright::tilewright)
  add_test(NAME ${check} COMMAND ${check})
endforeach()

# The tests put a copy of examples/network here. It calls tilewright_add_library.
add_subdirectory(network)
add_test(NAME compiled_program COMMAND network_app)

# The same program with the shared library alone, which WebAssembly and macOS lack, and a static app cannot load.
if(NOT CMAKE_SYSTEM_NAME MATCHES "WASI|Darwin" AND NOT TILEWRIGHT_ONLY_STATIC)
  add_executable(shared_library network/app.c)
  add_dependencies(shared_library network_compile)
  target_include_directories(shared_library PRIVATE $<TARGET_PROPERTY:network,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(shared_library PRIVATE $<TARGET_FILE:network::archive> tilewright::c)
  add_test(NAME shared_library COMMAND shared_library)
  set_tests_properties(shared_library PROPERTIES ENVIRONMENT WINEPATH=$<TARGET_FILE_DIR:tilewright::c>)
endif()
