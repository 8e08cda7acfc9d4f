tilewright_add_test(layout_test SOURCES move_test.cpp)
