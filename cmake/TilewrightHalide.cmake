# Finds Halide 21: where Halide_ROOT or CMAKE_PREFIX_PATH says, or else the PyPI package of the Python
# environment in the checkout or of the one that this CMake came from.
get_filename_component(cmake_package_parent "${CMAKE_COMMAND}/../../../.." ABSOLUTE)
file(GLOB halide_hints
  "${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/halide/lib64/cmake"
  "${cmake_package_parent}/halide/lib64/cmake")
list(APPEND CMAKE_PREFIX_PATH ${halide_hints})
# Under a Python that Halide has no wheel for, pip cannot bring it as a build requirement.
if(SKBUILD)
  find_package(Python REQUIRED)
  if(Python_VERSION VERSION_GREATER_EQUAL 3.14)
    execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/halide.sh ${Python_EXECUTABLE} ${PROJECT_BINARY_DIR}/packages)
    list(APPEND CMAKE_PREFIX_PATH ${PROJECT_BINARY_DIR}/packages/halide/lib64/cmake)
  endif()
endif()
find_package(Halide 21 REQUIRED)
file(GLOB TILEWRIGHT_HALIDE_LICENSE "${Halide_DIR}/../../../../halide-*.dist-info/licenses/LICENSE.txt"
  "${Halide_DIR}/../../../share/doc/Halide/LICENSE.txt")
