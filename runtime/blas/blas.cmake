# libtilewright_cblas, shared and static: GEMM for those of f32 and f64 that the build has.
set(blas_types f32 f64)
set(blas_elements float double)
set(blas_letters s d)
set(entry_points "")
foreach(type element letter IN ZIP_LISTS blas_types blas_elements blas_letters)
  if(type IN_LIST TILEWRIGHT_TYPES)
    configure_file(blas/entry_points.cpp.in blas/${letter}gemm.cpp @ONLY)
    list(APPEND entry_points ${CMAKE_CURRENT_BINARY_DIR}/blas/${letter}gemm.cpp)
  endif()
endforeach()
# It finds the app's own error handler through a weak reference, which Windows and macOS do not resolve so.
if(NOT entry_points OR WIN32 OR APPLE)
  return()
endif()

add_library(tilewright_cblas_objects OBJECT
  blas/gemm_call.cpp blas/shape_log.cpp src/os/process.cpp src/os/shared_log.cpp ${entry_points})
tilewright_compile_as_runtime(tilewright_cblas_objects)
target_include_directories(tilewright_cblas_objects PRIVATE .)
target_link_libraries(tilewright_cblas_objects PRIVATE tilewright)

# The archive holds the runtime too, so that it alone replaces a BLAS on a link line.
add_library(tilewright_cblas_static STATIC $<TARGET_OBJECTS:tilewright_cblas_objects> $<TARGET_OBJECTS:tilewright>
  "$<FILTER:$<TARGET_PROPERTY:tilewright,SOURCES>,INCLUDE,[.]o$>")
add_dependencies(tilewright_cblas_static tilewright)
target_link_libraries(tilewright_cblas_static INTERFACE pthread m)
set_target_properties(tilewright_cblas_static PROPERTIES OUTPUT_NAME tilewright_cblas LINKER_LANGUAGE C)
tilewright_install_library(tilewright_cblas_static cblas_static)
if(NOT TILEWRIGHT_HAS_SHARED_LIBRARIES)
  return()
endif()

tilewright_add_shared_library(tilewright_cblas OBJECTS tilewright_cblas_objects ARCHIVES tilewright)
tilewright_install_library(tilewright_cblas cblas DESCRIPTION "BLAS matrix products by tilewright" LIBS "-lpthread -lm")
