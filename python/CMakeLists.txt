# The Python package. Its folder is also an install prefix, with bin, lib and include beside the Python files. The
# target tilewright_python lays one out in the build tree, where it can be imported.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3 CONFIG QUIET HINTS ${nanobind_folder})
endif()
if(NOT nanobind_FOUND)
  set(needs "needs Python 3.10 or later with its headers, NumPy and nanobind 3")
  if(SKBUILD)
    message(FATAL_ERROR "The Python package ${needs}")
  endif()
  message(STATUS "Not building the Python package, which ${needs}")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewright)

# nanobind's own code comes from the package nanobind-backend, which lets one module serve every Python from 3.10.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# BACKEND_PYPI becomes a macro, in which clang-tidy would take the usual hyphen for a subtraction.
nanobind_add_module(tilewright_python ${sources} BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP)
target_link_libraries(tilewright_python PRIVATE tilewright::c Python::NumPy ${CMAKE_DL_LIBS})
target_compile_options(tilewright_python PRIVATE $<$<CONFIG:Release>:-O2>)
# LD_LIBRARY_PATH goes before a RUNPATH, though not before an RPATH, so it can put a tuned library in place of ours.
target_link_options(tilewright_python PRIVATE LINKER:--enable-new-dtags)
# One translation unit, since the headers are most of the work.
set_target_properties(tilewright_python PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
# Under Python 3.15, CMake would choose .abi3t.so, which no older Python imports.
set_target_properties(tilewright_python PROPERTIES SUFFIX .abi3.so)
add_dependencies(tilewright_python tilewright_cli)

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  *.py tilewright/*.py tilewright/*.pyi tilewright/py.typed)
foreach(name IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/runtime/include ${package}/include SYMBOLIC)

# Only a wheel has this component. scikit-build-core adds the Python files itself.
install(TARGETS tilewright_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_license} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright/nanobind
  COMPONENT python EXCLUDE_FROM_ALL)
