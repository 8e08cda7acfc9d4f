# A user's project, which takes the package that `tilewright library` wrote.
cmake_minimum_required(VERSION 3.25)
project(tuned_app LANGUAGES CXX)
find_package(tilewright 0.1 REQUIRED)
add_executable(list_rules list_rules.cpp)
target_link_libraries(list_rules PRIVATE tilewright::tilewright tilewright::weights)
