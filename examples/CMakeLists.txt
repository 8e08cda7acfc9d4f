if("f32" IN_LIST TILEWRIGHT_TYPES)
  add_executable(tilewright_demo demo.cpp)
  target_link_libraries(tilewright_demo PRIVATE tilewright::tilewright)
endif()
