tilewright_add_test(layout_test
  SOURCES convert_test.cpp layout_test.cpp move_test.cpp random_layouts_test.cpp refusals_test.cpp)
