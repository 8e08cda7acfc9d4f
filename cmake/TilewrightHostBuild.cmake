# Takes the generators from a native build, for a build whose own compiler or flags do not suit them. The native
# build is configured if it is new, and brought up to date before any kernel is generated.
if(NOT TILEWRIGHT_HOST_BUILD)
  set(TILEWRIGHT_HOST_BUILD ${PROJECT_BINARY_DIR}/host)
endif()

if(NOT EXISTS ${TILEWRIGHT_HOST_BUILD}/cmake_install.cmake)
  message(STATUS "Configuring tilewright's generators in ${TILEWRIGHT_HOST_BUILD}")
  set(unset_cross_variables CC CXX CFLAGS CXXFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE)
  list(TRANSFORM unset_cross_variables PREPEND --unset=)
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND ${CMAKE_COMMAND} -E env ${unset_cross_variables}
      ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR} -B ${TILEWRIGHT_HOST_BUILD} --log-level=WARNING -Wno-unused-cli
      -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DHalide_ROOT=${Halide_ROOT}
      -DTILEWRIGHT_BUILD_TESTS=OFF -DTILEWRIGHT_BUILD_EXAMPLES=OFF)
endif()

# Declares `target` as the program `file` of the native build.
function(tilewright_import_host_program target file)
  add_executable(${target} IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${TILEWRIGHT_HOST_BUILD}/bin/${file})
endfunction()

# Builds the native targets, which write `files`. Two builds in one folder must not overlap, so each holds a lock.
function(tilewright_build_on_host name targets files)
  list(TRANSFORM files PREPEND ${TILEWRIGHT_HOST_BUILD}/bin/)
  add_custom_target(${name} BYPRODUCTS ${files} VERBATIM
    COMMAND flock ${TILEWRIGHT_HOST_BUILD} ${CMAKE_COMMAND} --build ${TILEWRIGHT_HOST_BUILD} --target ${targets})
endfunction()

file(GLOB generators RELATIVE ${PROJECT_SOURCE_DIR}/generators/kernels ${PROJECT_SOURCE_DIR}/generators/kernels/*_generator.cpp)
list(TRANSFORM generators REPLACE "(.+)\\.cpp" "tilewright_\\1")
set(host_targets ${generators})

# Kernels do not depend on the C++ compiler or its flags. So if the native build is of the same sources, for the same
# target and with the same options, this one copies its kernels from TILEWRIGHT_HOST_UNITS.
set(TILEWRIGHT_HOST_UNITS ${TILEWRIGHT_HOST_BUILD}/runtime/units)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${TILEWRIGHT_HOST_BUILD}/CMakeCache.txt)
foreach(setting CMAKE_HOME_DIRECTORY TILEWRIGHT_ISAS TILEWRIGHT_TYPES TILEWRIGHT_SCHEDULE_DIR TILEWRIGHT_TUNED)
  load_cache(${TILEWRIGHT_HOST_BUILD} READ_WITH_PREFIX host_ ${setting})
  if(NOT "${host_${setting}}" STREQUAL "${${setting}}" OR NOT TILEWRIGHT_TARGET STREQUAL "x86-64-linux")
    set(TILEWRIGHT_HOST_UNITS "")
  endif()
endforeach()
if(TILEWRIGHT_HOST_UNITS)
  list(APPEND host_targets tilewright_units)
endif()

tilewright_build_on_host(tilewright_host_generators "${host_targets}" "${generators}")
foreach(generator IN LISTS generators)
  tilewright_import_host_program(${generator} ${generator})
  add_dependencies(${generator} tilewright_host_generators)
endforeach()

tilewright_build_on_host(tilewright_host_cli tilewright_cli tilewright)
tilewright_import_host_program(tilewright::cli tilewright)
add_dependencies(tilewright::cli tilewright_host_cli)
