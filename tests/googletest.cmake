# The system's GoogleTest is for the build machine, so a cross build compiles its sources for the target.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest REQUIRED)
  return()
endif()

find_path(TILEWRIGHT_GOOGLETEST_SOURCE googlemock/src/gmock-all.cc PATHS /usr/src/googletest REQUIRED
  NO_CMAKE_FIND_ROOT_PATH)
set(gtest ${TILEWRIGHT_GOOGLETEST_SOURCE}/googletest)
set(gmock ${TILEWRIGHT_GOOGLETEST_SOURCE}/googlemock)
add_library(googletest STATIC ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc ${gmock}/src/gmock-all.cc)
target_include_directories(googletest SYSTEM PUBLIC ${gtest}/include ${gmock}/include PRIVATE ${gtest} ${gmock})
target_compile_options(googletest PRIVATE -O0 -w)
if(TILEWRIGHT_TARGET STREQUAL wasm-32-wasi)
  target_compile_definitions(googletest PUBLIC GTEST_HAS_STREAM_REDIRECTION=0 GTEST_HAS_POSIX_RE=0 _WASI_EMULATED_SIGNAL)
  target_link_libraries(googletest PUBLIC wasi-emulated-signal)
endif()
add_library(GTest::gmock ALIAS googletest)
add_library(GTest::gtest_main ALIAS googletest)
