# This folder is also a project of its own, for an installed tilewright.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(network_app LANGUAGES C)
  find_package(tilewright 0.1 REQUIRED)
endif()

tilewright_add_library(network PROGRAM network.mlir SCHEDULE schedule.toml)
add_executable(network_app app.c)
target_link_libraries(network_app PRIVATE network)
