# libtilewright_c: the C interface as a shared library. It has a name of its own so that -ltilewright stays static.
# Sanitizers see the same code in the static libraries. Only `tilewright library` makes the DLL for Windows.
if(NOT TILEWRIGHT_HAS_SHARED_LIBRARIES OR TILEWRIGHT_SANITIZE)
  return()
endif()

# A linker cannot export a hidden symbol, so the entry points are compiled again. As one unit they parse the headers
# only once, and clang-tidy already sees them in the static libraries.
get_property(entry_points GLOBAL PROPERTY TILEWRIGHT_C_ENTRY_POINTS)
add_library(tilewright_c_objects OBJECT ${entry_points})
tilewright_compile_as_runtime(tilewright_c_objects)
target_include_directories(tilewright_c_objects PRIVATE .)
target_link_libraries(tilewright_c_objects PRIVATE tilewright)
target_compile_options(tilewright_c_objects PRIVATE -fno-semantic-interposition)
set_target_properties(tilewright_c_objects PROPERTIES
  CXX_VISIBILITY_PRESET default UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)

tilewright_add_shared_library(tilewright_c OBJECTS tilewright_c_objects ARCHIVES tilewright_weights tilewright
  SCRIPT ${CMAKE_CURRENT_LIST_DIR}/exports.ld)
target_link_options(tilewright_c PRIVATE -Wl,-Bsymbolic-functions -static-libgcc)
target_include_directories(tilewright_c INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The kernels of a compiled program may call libm.
target_link_libraries(tilewright_c INTERFACE m)
tilewright_install_library(tilewright_c c DESCRIPTION "The C interface of tilewright, as a shared library" LIBS -lm)
