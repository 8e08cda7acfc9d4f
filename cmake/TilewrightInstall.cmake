# What is installed, and the archives that CPack makes of it. Nothing installed names the prefix, so it can move.
# The component `runtime` is what an app for the target links, and `tool` is the tilewright command.
# Not a PATH, or CMake would make a relative -DCMAKE_INSTALL_LIBDIR start from the current folder.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The global property TILEWRIGHT_INSTALLED lists the libraries and the package files of the component `runtime`.

# Installs a library as tilewright::NAME. Given a DESCRIPTION, it gets a pkg-config file too.
function(tilewright_install_library target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(NOT TARGET tilewright::${name})
    add_library(tilewright::${name} ALIAS ${target})
  endif()
  add_dependencies(tilewright_products ${target})
  install(TARGETS ${target} EXPORT tilewright COMPONENT runtime)
  set_property(GLOBAL APPEND PROPERTY TILEWRIGHT_INSTALLED ${target})
  cmake_parse_arguments(arg "" "DESCRIPTION;LIBS" "" ${ARGN})
  if(arg_DESCRIPTION)
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
      OUTPUT_VARIABLE include_from_lib)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/tilewright.pc.in ${target}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)
    set_property(GLOBAL APPEND PROPERTY TILEWRIGHT_INSTALLED ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc)
  endif()
endfunction()

# What `make` builds: everything that is installed.
add_custom_target(tilewright_products)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
configure_package_config_file(cmake/tilewright-config.cmake.in tilewright-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(tilewright-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
file(RELATIVE_PATH command_from_package /${package_folder} /${CMAKE_INSTALL_BINDIR}/tilewright)
file(READ cmake/tilewright-config-version.cmake.in check_of_target)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/tilewright-config-version.cmake.in)
string(CONFIGURE "${check_of_target}" check_of_target @ONLY)
file(APPEND ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake "${check_of_target}")
# Of these files, only this one and the exported targets depend on the target. `tilewright library` writes both anew.
file(CONFIGURE OUTPUT tilewright-machine.cmake CONTENT "set(TILEWRIGHT_TARGET ${TILEWRIGHT_TARGET})\n")
install(EXPORT tilewright NAMESPACE tilewright:: FILE tilewright-targets.cmake DESTINATION ${package_folder}
  COMPONENT runtime)
set(package_files ${PROJECT_BINARY_DIR}/tilewright-config.cmake ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake
  ${PROJECT_BINARY_DIR}/tilewright-machine.cmake ${PROJECT_SOURCE_DIR}/cmake/TilewrightAddLibrary.cmake
  ${PROJECT_SOURCE_DIR}/cmake/TilewrightCrossRuntime.cmake ${PROJECT_SOURCE_DIR}/cmake/TilewrightTarget.cmake)
install(FILES ${package_files} DESTINATION ${package_folder} COMPONENT runtime)
set_property(GLOBAL APPEND PROPERTY TILEWRIGHT_INSTALLED ${package_files})
install(DIRECTORY runtime/include/ TYPE INCLUDE COMPONENT runtime)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright COMPONENT runtime)

# Install rules that name no component are the command's.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tool)
if(NOT CMAKE_CROSSCOMPILING)
  install(DIRECTORY cmake/toolchains DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/tilewright)
endif()

function(tilewright_add_archives)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
  set(CPACK_PACKAGE_FILE_NAME tilewright-${PROJECT_VERSION}-${TILEWRIGHT_TARGET})
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endfunction()
