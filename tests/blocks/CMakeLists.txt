tilewright_add_test(blocks_test SOURCES pack_test.cpp quantize_test.cpp)
