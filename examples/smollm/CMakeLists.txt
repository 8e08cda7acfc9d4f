cmake_minimum_required(VERSION 3.28)
project(smollm CXX)
if(NOT TARGET tilewright::weights)
  find_package(tilewright REQUIRED)
endif()

add_executable(smollm main.cpp)
target_link_libraries(smollm PRIVATE tilewright::weights)
